//! Puts the web view's parts together as one page, and compresses the files that the server embeds.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

/// The page's modules, each after those that it imports.
const SCRIPTS: [&str; 6] = ["client.js", "dom.js", "prose.js", "transcript.js", "question.js", "app.js"];

pub fn pack(cargo: &mut impl Write, folder: &Path) -> io::Result<()> {
    writeln!(cargo, "cargo::rerun-if-changed=web")?;
    // A browser hashes the text with its line ends made plain.
    let read = |name: &str| fs::read_to_string(Path::new("web").join(name)).map(|text| text.replace("\r\n", "\n"));
    let modules = SCRIPTS.into_iter().map(read).collect::<io::Result<String>>()?;
    // As one module they need no imports, and the types are for the checker alone.
    let is_code = |line: &&str| {
        !["import ", "/**", "* ", "*/"]
            .iter()
            .any(|start| line.trim_start().starts_with(start) && (!line.contains("*/") || line.ends_with("*/")))
    };
    let (script, style) = (Vec::from_iter(modules.lines().filter(is_code)).join("\n"), read("style.css")?);
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    writeln!(
        cargo,
        "cargo::rustc-env=PAGE_SOURCES=script-src 'sha256-{}'; style-src 'sha256-{}'",
        hash(&script),
        hash(&style)
    )?;
    let page = read("page.html")?.replace("/* style.css */", &style).replace("/* scripts */", &script);
    for (name, text) in
        [("page.html", page), ("client.js", read("client.js")?), ("openapi.json", read("openapi.json")?)]
    {
        let mut packed = GzEncoder::new(File::create(folder.join(format!("{name}.gz")))?, Compression::best());
        packed.write_all(text.as_bytes())?;
        packed.finish()?;
    }
    Ok(())
}
