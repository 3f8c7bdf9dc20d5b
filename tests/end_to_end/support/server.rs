//! A loopback server that plays a script. As a proxy it stands in for any host, with a certificate of its own.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub type Step = Box<dyn FnOnce(&Request) -> Response + Send>;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub raw: String,
    /// As it was sent, which may be compressed.
    pub length: usize,
    pub body: Value,
    pub connection: usize,
    pub client_port: u16,
    pub at: Instant,
}

impl Request {
    /// Over `chat`: whether the first prompt ends so.
    pub fn is_for(&self, prompt: &str) -> bool {
        self.body["messages"][1]["content"].as_str().is_some_and(|text| text.ends_with(prompt))
    }

    pub fn system(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    Cut,
    /// Stays silent until the client hangs up.
    Stall,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub pieces: Vec<Vec<u8>>,
    /// After each piece.
    pub pause: Duration,
    pub ending: Ending,
}

impl Response {
    pub fn step(self) -> Step {
        Box::new(|_| self)
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

pub fn respond(status: u16, body: impl Into<Vec<u8>>) -> Response {
    Response { status, headers: Vec::new(), pieces: vec![body.into()], pause: Duration::ZERO, ending: Ending::Whole }
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    requests: Vec<Request>,
    hang_ups: usize,
    refuses_sockets: bool,
    tls: Option<Arc<rustls::ServerConfig>>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        Self::playing(TcpListener::bind("127.0.0.1:0").unwrap(), [])
    }

    pub fn playing(listener: TcpListener, steps: impl IntoIterator<Item = Step>) -> Self {
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        server.script(steps);
        let state = server.state.clone();
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let state = state.clone();
                thread::spawn(move || serve_connection(stream, number, &state));
            }
        });
        server
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().script = steps.into_iter().collect();
    }

    /// Answers each of the next requests with whatever `choose` makes of it.
    pub fn play(&self, choose: impl FnMut(&Request) -> Step + Send + 'static) {
        let choose = Arc::new(Mutex::new(choose));
        self.script((0..300).map(|_| -> Step {
            let choose = choose.clone();
            Box::new(move |request| choose.lock().unwrap()(request)(request))
        }));
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.requests().pop().expect("no request came")
    }

    pub fn refuse_sockets(&self) {
        self.state.lock().unwrap().refuses_sockets = true;
    }

    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }

    /// Answers CONNECT as these hosts. Returns the PEM of the authority that vouches for them.
    pub fn pose_as(&self, hosts: &[&str]) -> String {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let names: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
        let certificate = rcgen::CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
        #[allow(deprecated, reason = "ring is the provider that termigo has")]
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        self.state.lock().unwrap().tls = Some(Arc::new(config.unwrap()));
        authority.pem()
    }
}

fn serve_connection(mut stream: TcpStream, number: usize, state: &Mutex<State>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let port = stream.peer_addr().ok()?.port();
    let mut start = [0; 7];
    stream.peek(&mut start).ok()?;
    if &start != b"CONNECT" {
        return serve(stream, number, port, state);
    }
    read_head(&mut BufReader::new(&stream))?;
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
    let tls = rustls::ServerConnection::new(state.lock().unwrap().tls.clone()?).ok()?;
    serve(rustls::StreamOwned::new(tls, stream), number, port, state)
}

fn read_head(reader: &mut impl BufRead) -> Option<(String, HashMap<String, String>)> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        reader.read_until(b'\n', &mut head).ok().filter(|length| *length > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).ok()?;
    let pair =
        |header: &httparse::Header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned());
    Some((request.path?.into(), request.headers.iter().map(pair).collect()))
}

fn serve(stream: impl Read + Write, connection: usize, client_port: u16, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let (path, headers) = read_head(&mut reader)?;
        let mut sent = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut sent).ok()?;
        let mut raw = String::new();
        match headers.get("content-encoding") {
            Some(_) => flate2::read::GzDecoder::new(&sent[..]).read_to_string(&mut raw).unwrap(),
            None => (&sent[..]).read_to_string(&mut raw).unwrap(),
        };
        let is_form = headers.get("content-type").is_some_and(|kind| kind.contains("form"));
        let body = if raw.is_empty() || is_form { Value::Null } else { serde_json::from_str(&raw).unwrap() };
        let request =
            Request { path, headers, raw, length: sent.len(), body, connection, client_port, at: Instant::now() };
        let response = match request.headers.contains_key("sec-websocket-key") {
            true if state.lock().unwrap().refuses_sockets => respond(403, "no upgrades"),
            true => return serve_socket(reader.into_inner(), &request, state),
            false => answer(&request, state),
        };

        let stream = reader.get_mut();
        let headers: String = response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(stream, "HTTP/1.1 {} X\r\n{headers}transfer-encoding: chunked\r\n\r\n", response.status).ok()?;
        for piece in response.pieces.iter().filter(|piece| !piece.is_empty()) {
            stream.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat()).ok()?;
            thread::sleep(response.pause);
        }
        match response.ending {
            Ending::Whole => stream.write_all(b"0\r\n\r\n").ok()?,
            Ending::Cut => return None,
            Ending::Stall => {
                let _ = reader.read(&mut [0]);
                state.lock().unwrap().hang_ups += 1;
                return None;
            }
        }
    }
}

fn answer(request: &Request, state: &Mutex<State>) -> Response {
    let step = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        state.script.pop_front()
    };
    step.map_or_else(|| respond(400, r#"{"error":"the script has ended"}"#), |step| step(request))
}

/// The Responses API's WebSocket mode: each message is a request, and each event of its response a message.
fn serve_socket(mut stream: impl Read + Write, opening: &Request, state: &Mutex<State>) -> Option<()> {
    let accept = tungstenite::handshake::derive_accept_key(opening.headers["sec-websocket-key"].as_bytes());
    let head = "HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept";
    write!(stream, "{head}: {accept}\r\n\r\n").ok()?;
    let mut socket = tungstenite::WebSocket::from_raw_socket(stream, tungstenite::protocol::Role::Server, None);
    loop {
        let tungstenite::Message::Text(raw) = socket.read().ok()? else { continue };
        let (body, length) = (serde_json::from_str(&raw).unwrap(), raw.len());
        let response =
            answer(&Request { raw: raw.to_string(), length, body, at: Instant::now(), ..opening.clone() }, state);
        let text = String::from_utf8(response.pieces.concat()).unwrap();
        socket.send(tungstenite::Message::Ping("there?".into())).ok()?;
        if response.status != 200 {
            let error = serde_json::from_str::<Value>(&text).unwrap()["error"].take();
            socket.send(json!({"type": "error", "status": response.status, "error": error}).to_string().into()).ok()?;
        }
        for event in text.lines().filter_map(|line| line.strip_prefix("data: ")) {
            socket.send(event.into()).ok()?;
        }
        match response.ending {
            Ending::Whole => {}
            // An unread pong would reset the connection, and void what was sent.
            Ending::Cut => return socket.read().ok().and(None),
            Ending::Stall => {
                while socket.send(tungstenite::Message::Ping("still there?".into())).is_ok() {
                    std::thread::sleep(Duration::from_millis(100));
                }
                state.lock().unwrap().hang_ups += 1;
                return None;
            }
        }
    }
}
