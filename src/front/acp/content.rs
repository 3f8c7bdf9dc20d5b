//! What a client brings, in termigo's terms.

use std::{io::Write, rc::Rc};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{
    host::Sessions,
    protocol::{
        Entry, Lenient, Refusal,
        RefusalKind::{Invalid, Unavailable},
        mention,
    },
};

/// As `mcp.json` has them.
pub fn servers(params: &Value) -> Value {
    let named = |list: &Value| Value::from_iter(list.items().iter().map(|it| (it["name"].text(), it["value"].clone())));
    let entry = |server: &Value| match server["url"].is_string() {
        true => json!({"url": server["url"], "headers": named(&server["headers"])}),
        false => json!({"command": server["command"], "args": server["args"], "env": named(&server["env"])}),
    };
    params["mcpServers"].items().iter().map(|server| (server["name"].text(), entry(server))).collect()
}

pub async fn entry(sessions: &Rc<Sessions>, id: &str, blocks: &[Value]) -> Result<Entry, Refusal> {
    let (mut text, mut attached) = (String::new(), String::new());
    let upload = async |name: &str, base64: &Value| {
        let bytes =
            BASE64_STANDARD.decode(base64.text()).map_err(|_| Invalid.because("an attachment is not base64"))?;
        let (mut file, mention) = sessions.upload(id, name).await?;
        file.write_all(&bytes)
            .map(|()| mention)
            .map_err(|error| Unavailable.because(format!("cannot save an attachment: {error}")))
    };
    for block in blocks {
        let (resource, uri) = (&block["resource"], block["uri"].filled().unwrap_or(block["resource"]["uri"].text()));
        let path = uri.strip_prefix("file://").and_then(|rest| rest.split('#').next());
        let path = path.map(|path| percent_decode_str(path).decode_utf8_lossy());
        let name = path.as_deref().unwrap_or(uri);
        let word = match block["type"].text() {
            "text" => {
                text += block["text"].text();
                continue;
            }
            "image" => upload(&block["mimeType"].text().replace('/', "."), &block["data"]).await?,
            "resource_link" => path.as_deref().map_or(uri.into(), mention),
            "resource" if resource["blob"].is_string() => upload(name, &resource["blob"]).await?,
            // It may be a buffer that is not saved, so the file is not read.
            "resource" => {
                attached += &format!("<file path={name:?}>\n{}\n</file>\n", resource["text"].text());
                name.into()
            }
            other => return Err(Invalid.because(format!("termigo takes no content of the type {other:?}"))),
        };
        text += &format!("{}{word} ", if text.is_empty() || text.ends_with(char::is_whitespace) { "" } else { " " });
    }
    if text.trim().is_empty() {
        return Err(Invalid.because("the prompt is empty"));
    }
    Ok(Entry { text, piped: Some(attached).filter(|it| !it.is_empty()), mode: None, is_scripted: true })
}
