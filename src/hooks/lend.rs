//! Hooks of one machine at the moments of another. Only when they run is told; what they run stays at home.

use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Hook, Hooks, MOMENTS, Moment, pattern_of};
use crate::{platform::files, protocol::Lenient, workspace::Workspace};

/// Takes a request to `run_lent` on the other machine, and brings its reply.
pub type Courier = Rc<dyn Fn(Value) -> LocalBoxFuture<'static, Result<Value>>>;

impl Hook {
    fn handle(&self) -> String {
        format!("{:.12}", files::digest_of(format!("{}{:?}", self.summary(), self.variables).as_bytes()))
    }
}

impl Hooks {
    fn own(&self) -> impl Iterator<Item = &Hook> {
        self.0.iter().filter(|hook| hook.courier.is_none())
    }

    pub fn lend(&self, is_wanted: fn(Moment) -> bool) -> Value {
        let lent = self.own().filter(|hook| is_wanted(hook.moment));
        lent.map(|hook| json!([format!("{:?}", hook.moment), hook.matcher, hook.condition, hook.handle()])).collect()
    }

    pub fn borrow(&mut self, lent: &Value, is_wanted: fn(Moment) -> bool, courier: &Courier) -> Result<()> {
        for hook in lent.items() {
            let moment = MOMENTS.into_iter().map(|(moment, _)| moment).find(|it| hook[0] == format!("{it:?}"));
            let [matcher, condition, command] = [1, 2, 3].map(|at| hook[at].text().to_owned());
            let (arguments, timeout, is_async, variables, scripts) = Default::default();
            self.0.push(Hook {
                moment: moment.filter(|moment| is_wanted(*moment)).context("the other machine has an unknown hook")?,
                pattern: pattern_of(&matcher)?,
                courier: Some(courier.clone()),
                matcher,
                command,
                arguments,
                condition,
                timeout,
                is_async,
                variables,
                scripts,
            });
        }
        Ok(())
    }

    pub async fn run_lent(&self, request: &Value, is_lent: fn(Moment) -> bool, workspace: &Workspace) -> Result<Value> {
        let hook = self
            .own()
            .filter(|hook| is_lent(hook.moment))
            .find(|hook| request["hook"] == hook.handle() && request["input"].is_object());
        let hook = hook.context("it has been changed or removed; start termigo again")?;
        Ok(json!(hook.run(request["input"].clone(), workspace).await))
    }
}
