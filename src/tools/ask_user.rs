//! `ask_user`.

use anyhow::{Context as _, Result, ensure};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::protocol::{Answer, Question, ToolList};

pub const ASK_USER: Tool = Tool {
    name: "ask_user",
    aliases: "ask question ask_question ask_user_question ask_followup_question",
    description: "Ask the user a question and wait for the answer. Only for a choice that you cannot settle by looking. Offer options where you can, as they need no typing.",
    parameters: &[
        Parameter::required("question", Kind::Text).or("text prompt message"),
        Parameter::optional("options", Kind::Texts).or("choices"),
    ],
    list: Some(ToolList::Full),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    Ok(Action::new(&ASK_USER, "", Vec::new(), async move {
        ensure!(
            context.user.is_present,
            "Nobody is there to answer. Take the safest reasonable choice, and name it in your final answer."
        );
        let question = Question::Open { text: arguments.text("question").into(), options: arguments.texts("options") };
        Ok(Output::text(
            match context.user.ask(question, &context.cancel).await.context("Interrupted by the user.")? {
                Answer::Text(text) | Answer::No { comment: text } if !text.trim().is_empty() => {
                    format!("The user answers: {text}")
                }
                _ => "The user leaves it to you.".into(),
            },
        ))
    }))
}
