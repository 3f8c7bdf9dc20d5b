//! A conversation line by line, with approvals. It is for pipes, and terminals that cannot move their cursor.

use std::io::{self, IsTerminal};

use nix::sys::signal::Signal;

use super::{
    EXIT_DONE, Signals, exit_code_for,
    input::Input,
    output::Stream,
    terminal::{self, Unseen},
    transcript::Transcript,
    watch::Watch,
};
use crate::{
    host::Handle,
    protocol::{Answer, Event, Op, Question, Request, Status, StopReason, words::pick},
};

/// A provider may list hundreds of models.
const MAX_LISTED_CHOICES: usize = 30;

/// Returns the exit code.
pub async fn run(mut session: Handle, mut first_prompt: Option<String>, signals: &mut Signals) -> io::Result<u8> {
    let mut chat = Chat::start()?;
    let signal = loop {
        match chat.exchange(&mut Watch::new(&mut session, signals), first_prompt.take()).await {
            Ok(Next::Prompt) => {}
            Ok(Next::Leave) => break None,
            Err(signal) => break Some(signal),
        }
    };
    if !chat.status.session_id.is_empty() {
        chat.screen.line(&format!("Resume with: termigo -r {}", chat.status.session_id));
    }
    chat.screen.end_line();
    let mut watch = Watch::new(&mut session, signals);
    watch.stopped_by = signal;
    let _ = watch.flush(&mut chat.screen.output).await;
    Ok(signal.map_or(EXIT_DONE, exit_code_for))
}

/// For the first run, which has questions and no prompts. Returns the exit code.
pub async fn answer_questions(mut session: Handle, signals: &mut Signals) -> io::Result<u8> {
    let (mut chat, mut watch) = (Chat::start()?, Watch::new(&mut session, signals));
    let _ = chat.follow(&mut watch).await;
    let _ = watch.flush(&mut chat.screen.output).await;
    Ok(watch.stopped_by.map_or(EXIT_DONE, exit_code_for))
}

enum Next {
    Prompt,
    Leave,
}

struct Chat {
    input: Input,
    screen: Transcript,
    status: Status,
    /// A queued prompt will start by itself.
    has_more: bool,
    is_leaving: bool,
}

impl Chat {
    fn start() -> io::Result<Self> {
        let screen = Transcript::new(Stream::Out);
        Ok(Self { input: Input::start()?, screen, status: Status::default(), has_more: false, is_leaving: false })
    }

    /// One prompt and its turn. `Err` is a signal that ends the conversation.
    async fn exchange(&mut self, watch: &mut Watch<'_>, given: Option<String>) -> Result<Next, Signal> {
        while let Some(event) = watch.session.next_ready() {
            self.show(&event);
        }
        let text = if given.is_some() { given } else { self.read_prompt(watch).await? };
        watch.stopped_by.map_or(Ok(()), Err)?;
        let Some(text) = text else { return Ok(Next::Leave) };
        if !text.trim().is_empty() {
            watch.session.send(Op::Prompt { text, piped: None });
            self.follow(watch).await?;
        }
        let next = if self.is_leaving { Next::Leave } else { Next::Prompt };
        // Ctrl+C stops only the turn.
        watch.stopped_by.filter(|signal| *signal != Signal::SIGINT).map_or(Ok(next), Err)
    }

    fn show(&mut self, event: &Event) {
        self.screen.show(event);
        match event {
            Event::Status(status) => self.status = status.clone(),
            Event::Waiting(waiting) => self.has_more = !waiting.queued.is_empty() && !waiting.is_held,
            Event::Opened { resumed_id, .. } => {
                self.screen.line(&format!("termigo with {}; /help lists commands", self.status.model));
                resumed_id.iter().for_each(|id| self.screen.line(&format!("Resumed session {id}.")));
            }
            Event::Request { request: Request::Exit } => self.is_leaving = true,
            Event::Request { request: Request::Alert(_) } => self
                .screen
                .output
                .push(Stream::Out, if terminal::is_interactive() && io::stdout().is_terminal() { "\x07" } else { "" }),
            Event::Request { .. } => self.screen.line("! that needs a terminal with more than TERM=dumb"),
            Event::End { stop_reason: StopReason::Interrupted, .. } => self.screen.line("! interrupted"),
            _ => {}
        }
    }

    /// A backslash at the end of a line continues it.
    async fn read_prompt(&mut self, watch: &mut Watch<'_>) -> Result<Option<String>, Signal> {
        let mut text = String::new();
        while let Some(line) = self.read(watch, if text.is_empty() { "\n> " } else { "  " }).await? {
            match line.strip_suffix('\\').filter(|_| (text.len() as u64) < terminal::MAX_INPUT_BYTES) {
                Some(start) => text.extend([start, "\n"]),
                None => return Ok(Some(text + &line)),
            }
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// `None` at the end of input, and after a signal.
    async fn read(&mut self, watch: &mut Watch<'_>, prompt: &str) -> Result<Option<String>, Signal> {
        self.screen.end_line();
        self.screen.write(prompt);
        watch.flush(&mut self.screen.output).await?;
        let line = watch.unless_stopped(self.input.entry()).await?.flatten();
        if line.is_some() && self.input.is_terminal {
            self.screen.line_was_entered();
        }
        self.screen.end_line();
        Ok(line)
    }

    /// Up to the end of the turn, and of those that are queued behind it.
    async fn follow(&mut self, watch: &mut Watch<'_>) -> Result<(), Signal> {
        loop {
            let event = watch.next_event(&mut self.screen.output).await?;
            self.show(&event);
            match event {
                Event::Ask { id, question } => {
                    let answer = self.ask(watch, &question).await?;
                    if watch.stopped_by.is_none() {
                        watch.session.send(Op::Answer { id, answer });
                    }
                }
                Event::End { .. } if !self.has_more => return Ok(()),
                _ => {}
            }
        }
    }

    async fn ask(&mut self, watch: &mut Watch<'_>, question: &Question) -> Result<Answer, Signal> {
        let _unseen = matches!(question, Question::Line { is_secret: true, .. }).then(Unseen::start);
        self.screen.line(&pose(question));
        terminal::discard_input();
        while let Some(line) = self.read(watch, "? ").await? {
            match understand(question, line.trim()) {
                Some(answer) => return Ok(answer),
                None => self.screen.line("Type one of the choices above."),
            }
        }
        Ok(Answer::No { comment: String::new() })
    }
}

pub fn numbered(options: impl Iterator<Item = String>) -> String {
    options.zip(1u32..).map(|(option, number)| format!("\n {number}  {option}")).collect()
}

fn pose(question: &Question) -> String {
    match question {
        Question::Approval { tool, subject, reason, diff, rules } => {
            let diff = diff.as_ref().map_or(String::new(), |diff| format!("{}\n", diff.trim_end_matches('\n')));
            let always =
                if rules.is_empty() { String::new() } else { format!("\n a  always, saving {}", rules.join(" ")) };
            format!(
                "\nAllow {tool}? It {reason}.\n  {}\n{diff} y  yes{always}\n n  no (add a comment after it)",
                subject.replace('\n', "\n  ")
            )
        }
        Question::Open { text, options } => format!("\n{text}{}", numbered(options.iter().cloned())),
        Question::Pick { title, choices, .. } => {
            let shown =
                choices.iter().take(MAX_LISTED_CHOICES).map(|choice| format!("{}  {}", choice.label, choice.note));
            format!("\n{title} (a number or a name; nothing goes back){}", numbered(shown))
        }
        Question::Line { title, .. } => format!("\n{title}"),
    }
}

fn understand(question: &Question, typed: &str) -> Option<Answer> {
    match question {
        Question::Open { options, .. } => {
            Some(Answer::Text(pick(options, typed).map_or(typed, String::as_str).to_owned()))
        }
        Question::Pick { .. } | Question::Line { .. } if typed.is_empty() => {
            Some(Answer::No { comment: String::new() })
        }
        Question::Line { .. } => Some(Answer::Text(typed.into())),
        Question::Pick { choices, takes_other, .. } => {
            let named =
                || choices.iter().find(|choice| choice.label.eq_ignore_ascii_case(typed) || choice.value == typed);
            let listed = pick(choices, typed).or_else(named).map(|choice| choice.value.as_str());
            listed.or(takes_other.then_some(typed)).map(|value| Answer::Text(value.into()))
        }
        Question::Approval { rules, .. } => Answer::spelled(typed, !rules.is_empty()),
    }
}
