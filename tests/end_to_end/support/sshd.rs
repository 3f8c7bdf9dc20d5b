//! A real sshd on loopback, whose logins get a sandbox's home and variables.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Stdio},
};

use super::{Sandbox, wait_until};

pub struct Sshd {
    /// For `ssh -F`, which then knows the host `pi`.
    pub config: String,
    child: Child,
}

impl Sshd {
    pub fn start(sandbox: &Sandbox) -> Self {
        let (folder, home) = (sandbox.home.join("sshd").display().to_string(), sandbox.home.display());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        sandbox.shell(&format!(
            "mkdir {folder}; cd {folder}; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done"
        ));
        let variables: String = sandbox.variables.iter().map(|(name, value)| format!(" \"{name}={value}\"")).collect();
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\nStrictModes no\n\
             UsePAM no\nPasswordAuthentication no\nPrintMotd no\nSetEnv HOME={home}{variables}\n"
        );
        let client = format!(
            "Host pi\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {folder}/known\nHostKeyAlias pi\n"
        );
        fs::write(format!("{folder}/server"), server).and(fs::write(format!("{folder}/client"), client)).unwrap();
        fs::write(
            format!("{folder}/known"),
            format!("pi {}", fs::read_to_string(format!("{folder}/host.pub")).unwrap()),
        )
        .unwrap();
        // Run by root, it wants this folder.
        let _ = fs::create_dir("/run/sshd");
        let program = sandbox.shell("PATH=$PATH:/usr/sbin command -v sshd");
        let mut command = sandbox.isolated(program.trim());
        let child = command
            .args(["-D", "-f", &format!("{folder}/server"), "-E", &format!("{folder}/log")])
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { config: format!("{folder}/client"), child }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
