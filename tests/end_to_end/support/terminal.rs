//! termigo on a pseudo-terminal, with Alacritty's emulator on the other side.

use std::{
    fs::{File, OpenOptions},
    io::{Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{fs::OpenOptionsExt, process::CommandExt},
    },
    process::{Child, Command},
    sync::{Arc, Mutex, Weak, mpsc},
    thread,
    time::{Duration, Instant},
};

use alacritty_terminal::{
    Term,
    event::Event,
    grid::Dimensions,
    index::{Column, Line, Point},
    term::{Config, TermMode, cell::Flags, test::TermSize},
    vte::ansi::Processor,
};
use nix::{
    fcntl::OFlag,
    libc,
    poll::{PollFd, PollFlags, poll},
    pty,
    sys::termios::{LocalFlags, tcgetattr},
};

use super::{PATIENCE, Sandbox};

pub const ESC: &str = "\x1b";
pub const CTRL_C: &str = "\x03";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";

/// Outlives the program, so that the terminal does, and shows how that ended.
const WRAPPER: &str =
    r#"trap : INT; sh -c 'echo $$ >"$HOME/termigo.pid"; exec "$@"' sh "$@"; echo "exit $?"; exec sleep 600"#;

struct Events(mpsc::Sender<Event>);

impl alacritty_terminal::event::EventListener for Events {
    fn send_event(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

struct Emulator {
    term: Term<Events>,
    parser: Processor,
    events: mpsc::Receiver<Event>,
    written: Vec<u8>,
    clipboard: String,
    /// Output waits in `written` from this byte on, as on a stalled link.
    stalled_at: Option<usize>,
}

pub struct Terminal<'a> {
    sandbox: &'a Sandbox,
    master: Option<Arc<File>>,
    emulator: Arc<Mutex<Emulator>>,
    child: Child,
}

impl<'a> Terminal<'a> {
    /// At a phone's size. It shows `exit N` when termigo ends.
    pub fn open(sandbox: &'a Sandbox, arguments: &[&str]) -> Self {
        Self::sized(sandbox, arguments, 44, 20)
    }

    /// Waits for the prompt.
    pub fn ready(sandbox: &'a Sandbox, arguments: &[&str]) -> Self {
        let terminal = Self::open(sandbox, arguments);
        terminal.expect("> a task");
        terminal
    }

    pub fn sized(sandbox: &'a Sandbox, arguments: &[&str], columns: u16, rows: u16) -> Self {
        Self::of(sandbox, Self::wrapped(sandbox, &Sandbox::program(), arguments), columns, rows)
    }

    pub fn wrapped(sandbox: &Sandbox, program: &[String], arguments: &[&str]) -> Command {
        let mut command = sandbox.isolated("sh");
        command.args(["-c", WRAPPER, "sh"]).args(program);
        sandbox.aim(&mut command, arguments);
        command
    }

    /// A size of 0x0 is reported as that, and drawn as 80x24.
    pub fn of(sandbox: &'a Sandbox, mut command: Command, columns: u16, rows: u16) -> Self {
        let master = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname_r(&master).unwrap();
        let slave = || OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&name).unwrap();
        let master = Arc::new(File::from(OwnedFd::from(master)));
        set_size(&master, columns, rows);
        command.stdin(slave()).stdout(slave()).stderr(slave());
        let take_terminal = || {
            nix::unistd::setsid()?;
            // SAFETY: this ioctl takes a number and touches no memory.
            unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) };
            Ok(())
        };
        // SAFETY: both calls are async-signal-safe.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let (sender, events) = mpsc::channel();
        let size = if columns == 0 { TermSize::new(80, 24) } else { TermSize::new(columns.into(), rows.into()) };
        let term = Term::new(Config::default(), &size, Events(sender));
        let (parser, written, clipboard, stalled_at) = Default::default();
        let emulator = Arc::new(Mutex::new(Emulator { term, parser, events, written, clipboard, stalled_at }));
        let (weak, shared) = (Arc::downgrade(&master), emulator.clone());
        thread::spawn(move || while relay(&weak, &shared).is_some() {});
        Self { sandbox, master: Some(master), emulator, child }
    }

    fn master(&self) -> &File {
        self.master.as_ref().unwrap()
    }

    pub fn send(&self, keys: &str) {
        self.master().write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&self, line: &str) {
        self.send(&format!("{line}\r"));
    }

    pub fn paste(&self, text: &str) {
        assert!(self.emulator.lock().unwrap().term.mode().contains(TermMode::BRACKETED_PASTE));
        self.send(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let mut emulator = self.emulator.lock().unwrap();
        emulator.term.resize(TermSize::new(columns.into(), rows.into()));
        set_size(self.master(), columns, rows);
    }

    /// The scrollback and the screen. A line that the terminal wrapped is one line, as it is when copied.
    pub fn text(&self) -> String {
        let term = &self.emulator.lock().unwrap().term;
        let end = Point::new(term.bottommost_line(), term.last_column());
        let text = term.bounds_to_string(Point::new(term.topmost_line(), Column(0)), end);
        text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    /// What stands to the left of the cursor.
    pub fn before_cursor(&self) -> String {
        let emulator = self.emulator.lock().unwrap();
        let Point { line, column } = emulator.term.grid().cursor.point;
        let cells =
            emulator.term.grid()[line][..column].iter().filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER));
        cells.flat_map(|cell| [&[cell.c], cell.zerowidth().unwrap_or_default()].concat()).collect()
    }

    pub fn top_row(&self) -> String {
        let term = &self.emulator.lock().unwrap().term;
        term.bounds_to_string(Point::new(Line(0), Column(0)), Point::new(Line(0), term.last_column())).trim_end().into()
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let text = self.text();
            if holds(&text) {
                return text;
            }
            assert!(Instant::now() < deadline, "{what:?} never came:\n{text}");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Returns the text, once it holds this.
    #[track_caller]
    pub fn expect(&self, wanted: &str) -> String {
        self.until(wanted, |text| text.contains(wanted))
    }

    /// Also waits for the turn's end.
    #[track_caller]
    pub fn finished(&self, wanted: &str) -> String {
        self.until(wanted, |text| text.contains(wanted) && !text.contains("Esc stops") && text.ends_with("\n>"))
    }

    #[track_caller]
    pub fn expect_cursor_after(&self, wanted: &str) {
        self.until(wanted, |_| self.before_cursor() == wanted);
    }

    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.emulator.lock().unwrap().written).into_owned()
    }

    /// What termigo writes from now until a moment after `act`.
    pub fn written_during(&self, act: impl FnOnce()) -> String {
        let start = self.written().len();
        act();
        thread::sleep(Duration::from_millis(400));
        self.written().split_off(start)
    }

    pub fn clipboard(&self) -> String {
        self.emulator.lock().unwrap().clipboard.clone()
    }

    /// Until the result is dropped, output piles up in the kernel.
    pub fn stop_reading(&self) -> impl Drop + '_ {
        self.emulator.lock().unwrap()
    }

    pub fn stall(&self) {
        let mut emulator = self.emulator.lock().unwrap();
        emulator.stalled_at = Some(emulator.written.len());
    }

    pub fn catch_up(&self) {
        let mut emulator = self.emulator.lock().unwrap();
        let start = emulator.stalled_at.take().unwrap();
        let late = emulator.written.split_off(start);
        emulator.take(&late, self.master());
    }

    /// Whether it is as a shell needs it.
    pub fn is_restored(&self) -> bool {
        let modes = tcgetattr(self.master()).unwrap().local_flags;
        let is_bracketing = self.emulator.lock().unwrap().term.mode().contains(TermMode::BRACKETED_PASTE);
        modes.contains(LocalFlags::ECHO | LocalFlags::ICANON | LocalFlags::ISIG) && !is_bracketing
    }

    pub fn pid(&self) -> String {
        self.sandbox.await_line("../termigo.pid")
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.hang_up();
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Emulator {
    fn take(&mut self, bytes: &[u8], mut master: &File) {
        self.written.extend(bytes);
        if self.stalled_at.is_none() {
            self.parser.advance(&mut self.term, bytes);
        }
        for event in self.events.try_iter() {
            match event {
                Event::PtyWrite(reply) => drop(master.write_all(reply.as_bytes())),
                Event::ClipboardStore(_, text) => self.clipboard = text,
                _ => {}
            }
        }
    }
}

/// Lets go of the terminal between reads, so that it can be hung up.
fn relay(master: &Weak<File>, emulator: &Mutex<Emulator>) -> Option<()> {
    let master = master.upgrade()?;
    if poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], 20u8) == Ok(1) {
        let mut bytes = [0; 16 << 10];
        let mut emulator = emulator.lock().ok()?;
        let length = master.as_ref().read(&mut bytes).ok()?;
        emulator.take(&bytes[..length], &master);
    }
    Some(())
}

fn set_size(master: &File, columns: u16, rows: u16) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: `size` outlives the call.
    assert_eq!(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ as _, &raw const size) }, 0);
}
