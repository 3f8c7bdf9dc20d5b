//! Which model does what.

use anyhow::Result;

use super::Agent;
use crate::{protocol::Mode, provider::Model};

type Finder = Box<dyn Fn(&str) -> Result<Model>>;

/// From the settings. The model for building is the session's own.
pub struct Routes {
    pub plan: Option<Model>,
    pub summary: Option<Model>,
    pub subagent: Option<Model>,
    /// To go on with, in this order, when a model fails.
    pub fallbacks: Vec<Model>,
    /// For a name in an agent's file.
    pub find: Finder,
}

impl Agent {
    /// A model that the user has chosen for the session also plans.
    pub(super) fn chosen_model(&self) -> Model {
        let is_planning = self.shared.policy.borrow().mode == Mode::Plan || self.auto.is_planning.get();
        let is_routed = is_planning && self.parent.is_none() && self.session.borrow().state.ledger.model.is_none();
        self.shared.routes.plan.clone().filter(|_| is_routed).unwrap_or_else(|| self.model.borrow().clone())
    }

    /// The one that the next request goes to, with what the session has learnt of it.
    pub fn active_model(&self) -> Model {
        let mut model = self.fallbacks.standing_in().unwrap_or_else(|| self.chosen_model());
        let name = model.name();
        let learnt = self.main().session.borrow().state.ledger.windows.get(&name).copied();
        model.facts.window = [model.facts.window, learnt].into_iter().flatten().min();
        let recent = self.recent.borrow();
        model.facts.pdfs &= !recent.refuse_pdfs.contains(&name);
        if recent.refuse_images.contains(&name) {
            model.facts.images = Some(false);
        }
        model
    }
}
