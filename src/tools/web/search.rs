//! `web_search`: Tavily where there is a key for it, and else DuckDuckGo's page for browsers without scripts.

use anyhow::{Context as _, Result, ensure};
use html5gum::Token;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Answer, exchange, html};
use crate::{
    config::SEARCH_KEY_VARIABLE,
    net::{Client, Request},
    platform,
    protocol::{Effect, ToolList, counted, gist},
    tools::{
        Action, Context, Output, Tool,
        arguments::{Arguments, Kind, Parameter},
    },
};

const TAVILY: &str = "api.tavily.com";
const DUCKDUCKGO: &str = "html.duckduckgo.com";

const MAX_RESULTS: usize = 8;
const MAX_PART_BYTES: usize = 400;

pub const WEB_SEARCH: Tool = Tool {
    name: "web_search",
    aliases: "search_web google internet_search",
    description: "Search the web; gives titles, links and excerpts.",
    parameters: &[Parameter::required("query", Kind::Text).or("q search_term")],
    list: Some(ToolList::Full),
    prepare,
};

#[derive(Default)]
struct Hit {
    title: String,
    url: String,
    excerpt: String,
}

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let query = arguments.filled_text("query").ok_or_else(|| WEB_SEARCH.misuse("query is empty"))?;
    let key = platform::variable(SEARCH_KEY_VARIABLE);
    let (host, path, kind, body, read): (_, _, _, _, fn(&Answer) -> _) = match key {
        Some(_) => (TAVILY, "search", "json", json!({"query": query, "max_results": MAX_RESULTS}).to_string(), tavily),
        None => {
            let form = format!("q={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
            (DUCKDUCKGO, "html/", "x-www-form-urlencoded", form, duckduckgo)
        }
    };
    let mut headers = vec![("content-type".into(), format!("application/{kind}"))];
    headers.extend(key.map(|key| ("authorization".into(), format!("Bearer {key}"))));
    let request = Request { url: format!("https://{host}/{path}"), headers, body: Some(body.into()) };
    Ok(Action::new(&WEB_SEARCH, query, vec![Effect::Host(host.into())], async move {
        let mut hits: Vec<Hit> = read(&exchange(Client::new(&context.settings), request, &context).await?)?;
        hits.truncate(MAX_RESULTS);
        let show = |hit: &Hit| [&hit.title, &hit.url, &hit.excerpt].map(|part| gist(part, MAX_PART_BYTES)).join("\n");
        let text =
            if hits.is_empty() { "No results.".into() } else { Vec::from_iter(hits.iter().map(show)).join("\n\n") };
        Ok(Output::text(text).summed_up(counted(hits.len(), "result")))
    }))
}

fn tavily(answer: &Answer) -> Result<Vec<Hit>> {
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let results = body["results"].as_array().with_context(|| {
        let (status, said) = (answer.status, gist(&answer.text(), MAX_PART_BYTES));
        format!("Tavily answered HTTP {status} ({said}); the user should check {SEARCH_KEY_VARIABLE} and its credit")
    })?;
    let hit = |result: &Value| {
        let [title, url, excerpt] =
            ["title", "url", "content"].map(|name| result[name].as_str().unwrap_or_default().into());
        Hit { title, url, excerpt }
    };
    Ok(results.iter().map(hit).collect())
}

fn duckduckgo(answer: &Answer) -> Result<Vec<Hit>> {
    let (page, mut hits) = (answer.text(), Vec::<Hit>::new());
    let mut part: Option<fn(&mut Hit) -> &mut String> = None;
    for token in html::tokens(&page) {
        match token {
            Token::StartTag(tag) => match html::attribute(&tag, "class").unwrap_or_default().split(' ').next() {
                Some("result__a") => {
                    hits.push(Hit {
                        url: unwrapped(&html::attribute(&tag, "href").unwrap_or_default()),
                        ..Hit::default()
                    });
                    part = Some(|hit| &mut hit.title);
                }
                Some("result__snippet") => part = Some(|hit| &mut hit.excerpt),
                _ => {}
            },
            Token::EndTag(tag) if **tag.name != *b"b" => part = None,
            Token::String(text) => {
                part.zip(hits.last_mut())
                    .into_iter()
                    .for_each(|(part, hit)| *part(hit) += &String::from_utf8_lossy(&text));
            }
            _ => {}
        }
    }
    // Its check for robots is a page too, and must not read as a search that found nothing.
    ensure!(
        answer.status == 200 && (!hits.is_empty() || page.contains("no-results")),
        "DuckDuckGo gave no results page (HTTP {}), as it does when it limits searches; try later, or the user can set {SEARCH_KEY_VARIABLE}",
        answer.status
    );
    hits.retain(|hit| !hit.url.contains("duckduckgo.com/y.js"));
    Ok(hits)
}

/// Links may lead through its own redirect.
fn unwrapped(link: &str) -> String {
    let target = link.split(['?', '&']).find_map(|pair| pair.strip_prefix("uddg="));
    target.map_or(link.into(), |target| percent_decode_str(target).decode_utf8_lossy().into_owned())
}
