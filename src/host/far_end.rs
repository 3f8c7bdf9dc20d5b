//! The far end of `--ssh`: the twins of another termigo's agents, for as long as its connection lasts.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{RwLock, mpsc, oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Setup, commands, complete::Completer, open::Opener};
use crate::{
    agent::{Agent, Stance},
    hooks::{Courier, Moment},
    jsonrpc::{self, FAILED, Fault, Framing, Peer, Reply},
    platform::{files, spawn_for},
    protocol::{Event, Lenient, json},
    remote::{PULSE, Tunnels},
    store::{Entry, Session},
    tools::{Extras, User},
};

/// Without a sign of life for this long, the near end is gone, and its commands end.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const STOP_WAIT: Duration = Duration::from_secs(3);

/// From the near end's hello to a set-up, or to a question for its user.
pub type Greeter = Box<dyn Fn(Value) -> LocalBoxFuture<'static, Result<Result<Setup, String>>>>;

enum Outgoing {
    Message(Value),
    /// Tells when all before it has gone out.
    Mark(oneshot::Sender<()>),
}

struct FarEnd {
    greeter: Greeter,
    peer: OnceCell<Rc<Peer>>,
    outbox: mpsc::UnboundedSender<Outgoing>,
    opener: OnceCell<Opener>,
    /// The main one is 0.
    twins: RefCell<HashMap<u64, Rc<Agent>>>,
    session: RefCell<String>,
    tickets: RefCell<HashMap<u64, CancellationToken>>,
    /// Each request that is being worked on holds it to read.
    working: RwLock<()>,
    questions: watch::Sender<u32>,
    /// The digest of the survey that the near end has.
    surveyed: RefCell<String>,
    completer: Completer,
    tunnels: Rc<Tunnels>,
}

/// Until the near end has gone or `stop` comes.
pub async fn serve_workspace(
    input: impl AsyncRead + Unpin + 'static,
    output: impl AsyncWrite + Unpin + 'static,
    greeter: Greeter,
    stop: impl Future,
) {
    let (outbox, mut unsent) = mpsc::unbounded_channel();
    let (peer, opener, twins, session, tickets, working, questions, surveyed, completer, tunnels) = Default::default();
    let end = Rc::new(FarEnd {
        greeter,
        peer,
        outbox,
        opener,
        twins,
        session,
        tickets,
        working,
        questions,
        surveyed,
        completer,
        tunnels,
    });
    let own = end.clone();
    let peer = Peer::start(input, output, Framing::Lines, Rc::new(move |method, params| own.take(method, params)));
    peer.is_serving.set(true);
    end.peer.get_or_init(|| peer.clone());
    let send = async {
        while let Some(next) = unsent.recv().await {
            match next {
                Outgoing::Message(message) => drop(peer.deliver(&message).await),
                Outgoing::Mark(reached) => drop(reached.send(())),
            }
        }
    };
    tokio::select! {
        () = send => {}
        () = peer.gone.cancelled() => {}
        _ = stop => peer.gone.cancel(),
    }
    drop(unsent);
    let _ = timeout(STOP_WAIT, end.working.write()).await;
    if let Ok(main) = end.twin(0) {
        let _ = main.run_errand("end", &Value::Null, &CancellationToken::new()).await;
    }
}

impl FarEnd {
    fn peer(&self) -> Result<&Rc<Peer>> {
        self.peer.get().context("it has ended")
    }

    fn opener(&self) -> Result<&Opener> {
        self.opener.get().context("no workspace is open")
    }

    fn twin(&self, number: u64) -> Result<Rc<Agent>> {
        self.twins.borrow().get(&number).cloned().context("no workspace is open")
    }

    fn take(self: &Rc<Self>, method: &str, params: &Value) -> Reply {
        match method {
            "pour" => return Some(self.tunnels.pour(params)),
            "bye" => self.peer.get()?.gone.cancel(),
            "cancel" => self.tickets.borrow().get(&params.count())?.cancel(),
            "answer" => {
                let twin = self.twin(params[0].count()).ok()?;
                twin.user.answer(params[1].count(), json::read(&params[2]).ok()?);
            }
            "rights" => {
                let rights = json::read(params).ok()?;
                self.twin(0).ok()?.change_policy(|policy| (policy.mode, policy.approval) = rights);
            }
            _ => {
                let (cancel, ticket) = (self.peer.get()?.gone.child_token(), params["ticket"].count());
                self.tickets.borrow_mut().insert(ticket, cancel.clone());
                // As a task, so that a break cannot drop it half way.
                let work = spawn_for(self.clone().see_through(method.into(), params.clone(), cancel));
                let end = self.clone();
                return Some(Box::pin(async move {
                    let outcome = work.await.flatten();
                    end.tickets.borrow_mut().remove(&ticket);
                    outcome.map_err(|error| Fault::new(FAILED, error))
                }));
            }
        }
        None
    }

    async fn see_through(self: Rc<Self>, method: String, params: Value, cancel: CancellationToken) -> Result<Value> {
        let _working = self.working.read().await;
        let work = async {
            match method.as_str() {
                "hello" => self.greet(params).await,
                "errand" => self.run_errand(&params, &cancel).await,
                "hook" => self.opener()?.extras.run_lent_hook(&params, |moment| !moment.is_for_tools()).await,
                "connect" => self.tunnels.clone().connect(&params, self.peer()?.clone()).await.map(Value::from),
                _ => bail!("there is no request {method}"),
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = Box::pin(work) => outcome,
            never = self.keep_in_touch() => never,
        };
        // A reply must not overtake the news of its work.
        let (mark, reached) = oneshot::channel();
        let _ = self.outbox.send(Outgoing::Mark(mark));
        let _ = reached.await;
        outcome
    }

    async fn keep_in_touch(&self) -> Result<Value> {
        let peer = self.peer()?;
        // The signs go on while a reply to one is late, as behind a large request.
        let (mut signs, mut questions) = (futures_util::stream::FuturesUnordered::new(), self.questions.subscribe());
        loop {
            tokio::select! {
                Some(replied) = futures_util::StreamExt::next(&mut signs) => {
                    Result::is_err(&replied).then(|| peer.gone.cancel());
                }
                _ = async { sleep(PULSE).await; questions.wait_for(|open| *open == 0).await.map(drop) } => {
                    signs.push(timeout(MAX_SILENCE, peer.request("pulse", Value::Null)));
                }
            }
        }
    }

    fn say(&self, method: &str, session: &str, number: u64, said: &impl Serialize) {
        let message =
            jsonrpc::call(None, method, json!({"session": session, "number": number, "said": json::value(said).ok()}));
        let _ = self.outbox.send(Outgoing::Message(message));
    }

    fn user(self: &Rc<Self>, number: u64, is_present: bool, redactor: crate::config::Redactor) -> Rc<User> {
        let end = self.clone();
        let tell = move |event: Event| {
            match event {
                Event::Ask { .. } => end.questions.send_modify(|open| *open += 1),
                Event::Settled { .. } => end.questions.send_modify(|open| *open = open.saturating_sub(1)),
                // On a slow link, the result matters more.
                Event::ToolOutput { .. } if end.peer.get().is_some_and(|peer| peer.is_congested()) => return,
                _ => {}
            }
            end.say("event", &end.session.borrow(), number, &event);
        };
        Rc::new(User::new(Box::new(tell), is_present, redactor))
    }

    fn session(self: &Rc<Self>, number: u64) -> Result<Session> {
        let (end, id, opener) = (self.clone(), self.session.borrow().clone(), self.opener()?);
        let relay = Box::new({
            let id = id.clone();
            move |entry: &Entry| end.say("entry", &id, number, entry)
        });
        Ok(Session::relayed(&opener.home, &opener.root, id, relay))
    }

    async fn greet(self: &Rc<Self>, hello: Value) -> Result<Value> {
        let setup = match (self.greeter)(hello.clone()).await? {
            Ok(setup) => setup,
            Err(question) => return Ok(json!({"question": question})),
        };
        let user = self.user(0, hello["is_attended"] == true, setup.models.registry.redactor.clone());
        let peer = self.peer()?.clone();
        let courier: Courier = Rc::new(move |request| {
            let peer = peer.clone();
            Box::pin(async move { peer.request("hook", request).await })
        });
        let adjust = |extras: &mut Extras| extras.hooks.borrow(&hello["guards"], Moment::is_for_tools, &courier);
        let model = setup.model.clone();
        let (opener, mut notices) = Opener::new(setup, user, adjust)?;
        notices.retain(|notice| hello["notices"].items().iter().all(|known| known != notice));
        let opener = self.opener.get_or_init(|| opener);
        let main = opener.agent(Some(self.session(0)?), model)?;
        self.twins.borrow_mut().insert(0, main.clone());
        Ok(json!({
            "folder": opener.root.to_str().context("the folder's name is not UTF-8")?,
            "deny": opener.settings.permissions.deny, "ask": opener.settings.permissions.ask,
            "notices": notices, "approval": opener.settings.approval, "sandbox": opener.settings.sandbox,
            "hooks": opener.extras.hooks.lend(|moment| !moment.is_for_tools()), "survey": self.news_of(&main)?,
        }))
    }

    /// Null if the near end has it.
    fn news_of(&self, main: &Agent) -> Result<Value> {
        let survey = json::value(&main.whole_survey())?;
        let digest = files::digest_of(survey.to_string().as_bytes());
        Ok(if self.surveyed.replace(digest.clone()) == digest { Value::Null } else { survey })
    }

    fn twin_for(self: &Rc<Self>, stance: &Stance) -> Result<Rc<Agent>> {
        let mut main = self.twin(0)?;
        if self.session.replace(stance.session.clone()) != stance.session {
            let earlier = main;
            main = self.opener()?.agent(Some(self.session(0)?), earlier.model.borrow().clone())?;
            main.inherit_policy(&earlier);
            self.twins.replace([(0, main.clone())].into());
        }
        let number = stance.number;
        let twin = match self.twin(number) {
            Ok(twin) => twin,
            Err(_) => {
                let user = self.user(number, main.user.is_present, main.user.redactor.clone());
                main.deputy(stance, self.session(number)?, user)
            }
        };
        self.twins.borrow_mut().insert(number, twin.clone());
        twin.assume(stance);
        Ok(twin)
    }

    async fn run_errand(self: &Rc<Self>, request: &Value, cancel: &CancellationToken) -> Result<Value> {
        let (errand, details) = (request["errand"].text(), &request["details"]);
        let stance = json::read(&request["stance"])?;
        let (twin, opener) = (self.twin_for(&stance)?, self.opener()?);
        (errand != "paths").then(|| self.completer.forget());
        let value = match errand {
            "paths" => json::value(&self.completer.paths(&twin, details.text()).await)?,
            "mcp" | "mcp_prompt" => commands::run_for_servers(&twin, opener, errand, details, cancel).await?,
            _ => twin.run_errand(errand, details, cancel).await?,
        };
        (errand == "dismiss").then(|| self.twins.borrow_mut().remove(&stance.number));
        // At a turn's start and end, skills and instructions may have changed.
        let survey = ["shelves", "end"].contains(&errand).then(|| self.news_of(&*self.twin(0)?)).transpose()?;
        let (has_changed, ends_turn) = (errand == "calls" && twin.has_changed(), cancel.is_cancelled());
        Ok(json!({"value": value, "survey": survey, "has_changed": has_changed, "ends_turn": ends_turn}))
    }
}
