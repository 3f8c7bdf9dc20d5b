//! A release folder on the scripted server. Its binaries are scripts, so that any version and target can run.

use std::{collections::HashMap, sync::Arc};

use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};
use termigo::platform::files::digest_of;

use super::{Sandbox, Step, respond};

pub const EXTRAS: [&str; 6] = [
    "share/bash-completion/completions/termigo",
    "share/doc/termigo/LICENSE",
    "share/doc/termigo/THIRD-PARTY-LICENSES",
    "share/fish/vendor_completions.d/termigo.fish",
    "share/man/man1/termigo.1",
    "share/zsh/site-functions/_termigo",
];

pub fn binary(version: &str, target: &str) -> String {
    format!("#!/bin/sh\necho 'termigo {version} ({target})'\n")
}

/// A content that starts with `->` makes a link.
pub fn archive(entries: &[(String, String)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in entries {
        let mut header = Header::new_ustar();
        // The library's own setter refuses `..`.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_mode(0o755);
        let content = content.strip_prefix("->").map_or(content.as_str(), |target| {
            header.set_entry_type(EntryType::Symlink);
            header.set_link_name(target).map(|()| "").unwrap()
        });
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub fn entries(version: &str, target: &str, binary: &str) -> Vec<(String, String)> {
    let extras = EXTRAS.iter().map(|path| (*path, format!("of {version}")));
    let all = [("bin/termigo", binary.to_owned())].into_iter().chain(extras);
    all.map(|(path, content)| (format!("termigo-{version}-{target}/{path}"), content)).collect()
}

#[derive(Clone, Default)]
pub struct Release {
    pub files: HashMap<String, Vec<u8>>,
}

impl Release {
    pub fn of(version: &str, target: &str) -> Self {
        Self::default().and(version, target)
    }

    pub fn and(self, version: &str, target: &str) -> Self {
        self.with_archive(version, target, archive(&entries(version, target, &binary(version, target))))
    }

    /// Its checksum is right.
    pub fn with_archive(mut self, version: &str, target: &str, bytes: Vec<u8>) -> Self {
        let name = format!("termigo-{version}-{target}.tar.gz");
        self.files.entry("SHA256SUMS".into()).or_default().extend(format!("{}  {name}\n", digest_of(&bytes)).bytes());
        self.files.insert(name, bytes);
        self
    }

    pub fn altered(mut self, ending: &str, alter: impl FnOnce(&mut Vec<u8>)) -> Self {
        alter(self.files.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap().1);
        self
    }

    /// Releases of 9.0.0 that must not be installed, each with what its refusal says.
    pub fn spoiled(target: &str) -> Vec<(Self, &'static str)> {
        let holding = |entries: &[_]| Self::default().with_archive("9.0.0", target, archive(entries));
        let good = || Self::of("9.0.0", target);
        let mut unlisted = good();
        unlisted.files.remove("SHA256SUMS");
        vec![
            (good().altered(".gz", |bytes| bytes[60] ^= 1), "wrong SHA-256"),
            (good().altered(".gz", |bytes| bytes.truncate(100)), "wrong SHA-256"),
            (good().altered("SUMS", |bytes| bytes.clear()), "no list of checksums"),
            (good().altered("SUMS", |bytes| *bytes = b"<html>Sign in to the Wi-Fi".into()), "needs no sign-in"),
            (unlisted, "cannot download"),
            (Self::of("9.0.0", "android-arm64"), "has no checksum"),
            (holding(&entries("9.0.0", "android-arm64", &binary("9.0.0", target))), "it is no release for"),
            (holding(&entries("9.0.0", target, "->/bin/true")), "it is no release for"),
            (holding(&entries("9.0.0", target, &binary("9.0.0", "android-arm64"))), "termigo 9.0.0 (android-arm64)"),
            (holding(&entries("9.0.0", target, &binary("0.0.1", target))), "termigo 0.0.1"),
            (holding(&entries("9.0.0", target, "#!/bin/sh\nexit 159")), "does not run here"),
        ]
    }

    pub fn serve(self, sandbox: &Sandbox) {
        let files = Arc::new(self.files);
        sandbox.server.script((0..20).map(|_| -> Step {
            let files = files.clone();
            Box::new(move |request| match files.get(request.path.rsplit('/').next().unwrap()) {
                Some(bytes) => respond(200, bytes.clone()),
                None => respond(404, ""),
            })
        }));
    }
}
