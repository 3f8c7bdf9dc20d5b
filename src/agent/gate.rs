//! The one gate: whether an action may run, by policy or by the user's word.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    config::Rule,
    policy::{Verdict, shell},
    protocol::{Answer, Approval, Effect, Question},
    tools::{Action, Output},
};

pub(super) const NOT_RUN: &str = "Not run: the user interrupted.";

impl Agent {
    pub(super) fn judge(&self, action: &Action) -> Verdict {
        match (self.policy().judge(&action.tool, &action.effects), &action.doubt) {
            (verdict @ Verdict::Deny(_), _) | (verdict, None) => verdict,
            (_, Some(doubt)) => {
                Verdict::Ask { reason: format!("is questioned by a hook ({doubt})"), rules: Vec::new(), level: None }
            }
        }
    }

    /// The error is the call's result. `announce` shows the call, before any remark on its refusal.
    pub(super) async fn clear(
        &self,
        action: &Action,
        mut verdict: Verdict,
        announce: impl FnOnce(),
        cancel: &CancellationToken,
    ) -> Result<(), Output> {
        let mut floor = self.shared.floor.try_lock().ok();
        if floor.is_none() && matches!(verdict, Verdict::Ask { .. }) {
            // The answer to another agent's question may settle this one.
            floor = cancel.run_until_cancelled(self.shared.floor.lock()).await;
            verdict = self.judge(action);
        }
        let mut advice = None;
        let cleared = match verdict {
            Verdict::Allow { .. } => Ok(()),
            _ if cancel.is_cancelled() => Err(Output::refusal(NOT_RUN)),
            Verdict::Deny(reason) => Err(denied(&reason)),
            Verdict::Ask { .. } if self.auto.has_cleared(action) && action.doubt.is_none() => Ok(()),
            Verdict::Ask { reason, rules, level } if !self.user.is_present => {
                let remedy =
                    if action.doubt.is_some() { "only an answer allows it".into() } else { remedy(&rules, level) };
                advice = Some(format!("refused {}, as it {reason}; {remedy}", action.tool));
                Err(Output::refusal(format!(
                    "Refused: it {reason}, which needs the user's approval, and nobody is there to ask. Do what you can without it, and say what is left."
                )))
            }
            // The user may switch to a read-only mode meanwhile.
            Verdict::Ask { reason, rules, .. } => {
                match (self.ask_approval(action, reason, &rules, cancel).await, self.judge(action)) {
                    (Ok(()), Verdict::Deny(reason)) => Err(denied(&reason)),
                    (answered, _) => answered,
                }
            }
        };
        drop(floor);
        cleared.inspect_err(|_| {
            announce();
            advice.into_iter().for_each(|advice| self.user.notice(advice));
        })
    }

    /// For an action that is no call of the model's.
    pub(super) async fn permit(&self, action: &Action, cancel: &CancellationToken) -> Result<()> {
        self.clear(action, self.judge(action), || (), cancel).await.map_err(|refusal| anyhow::anyhow!(refusal.text))
    }

    async fn ask_approval(
        &self,
        action: &Action,
        reason: String,
        rules: &[Rule],
        cancel: &CancellationToken,
    ) -> Result<(), Output> {
        let diff = match action.preview.as_ref().map(|preview| preview()).transpose() {
            Ok(diff) => diff,
            Err(error) => {
                // A call that would fail is not worth a question, but its error may quote a file that needs one.
                let reads: Vec<_> =
                    action.effects.iter().filter(|effect| matches!(effect, Effect::Read(_))).cloned().collect();
                if matches!(self.policy().judge(&action.tool, &reads), Verdict::Allow { .. }) {
                    return Err(Output::error(format!("{error:#}")));
                }
                None
            }
        };
        // A rule is saved as it stands.
        let holds_key = |rule: &Rule| self.user.redactor.redact(rule.to_string()) != rule.to_string();
        let rules = if rules.iter().any(holds_key) { &[] } else { rules };
        let question = Question::Approval {
            tool: action.tool.clone(),
            subject: action.subject.clone(),
            reason,
            diff,
            rules: rules.iter().map(Rule::to_string).collect(),
        };
        let _lap = self.stopwatch.lap(|tally| &mut tally.questions_ms);
        match self.user.ask(question, cancel).await.ok_or(Output::refusal(NOT_RUN))? {
            Answer::Once => Ok(()),
            Answer::Always => {
                if let Err(error) = self
                    .change_policy(|policy| policy.allow(rules))
                    .and_then(|()| self.shared.project.borrow_mut().save_rules(rules))
                {
                    self.user.notice(format!("the rule was not saved: {error:#}"));
                }
                Ok(())
            }
            Answer::No { comment } | Answer::Text(comment) if !comment.trim().is_empty() => {
                Err(Output::refusal(format!("The user declined, and says: {comment}")))
            }
            Answer::No { .. } | Answer::Text(_) => {
                Err(Output::refusal("The user declined. Do not try it again; go on without it, or ask what to do."))
            }
        }
    }
}

fn denied(reason: &str) -> Output {
    Output::refusal(format!("Refused: {reason}."))
}

/// The flags that would let the call through.
fn remedy(rules: &[Rule], level: Option<Approval>) -> String {
    let by_rules: Vec<_> = rules.iter().map(|rule| format!("--allow {}", shell::quote(&rule.to_string()))).collect();
    let by_level =
        level.map(|level| if level == Approval::Yolo { "--yolo".to_owned() } else { format!("--approval {level}") });
    let ways: Vec<_> = Some(by_rules.join(" ")).filter(|flags| !flags.is_empty()).into_iter().chain(by_level).collect();
    if ways.is_empty() {
        "with --deny rules in force, only an answer in an interactive session allows it".into()
    } else {
        format!("allow it with {}", ways.join(" or "))
    }
}
