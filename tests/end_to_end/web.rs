//! `web_fetch` and `web_search`, against servers on loopback.

use crate::support::*;

const LOOPBACK: [&str; 2] = ["--allow", "WebFetch(domain:127.0.0.1)"];

fn page(kind: &str, body: impl Into<Vec<u8>>) -> Step {
    respond(200, body).header("content-type", kind).step()
}

fn redirect(to: &str) -> Step {
    respond(302, "").header("location", to).step()
}

fn fetch(url: &str) -> Step {
    call("web_fetch", json!({"url": url}))
}

fn site(steps: impl IntoIterator<Item = Step>) -> Server {
    let site = Server::start();
    site.script(steps);
    site
}

#[test]
fn a_page_comes_as_text_with_its_own_content_first() {
    let html = "<!doctype html><title>T &amp; U</title><style>p{}</style><script>if (a<b) x('<p>no')</script>
        <nav><a href='/'>Home</a></nav><main><h2>Use  it</h2><p>Call <code>f()</code>, see <a href='../a b?x[]=1'>more</a>.
        <ul><li><p>one<li>two</ul><pre>a\n  &lt;b&gt;</pre><svg><svg/><text>no</text></svg>
        <table><tr><th>k<th>v<tr><td>1<td>2</table></main>";
    let (sandbox, site) = (Sandbox::new(), site([redirect("docs/x/y"), page("text/html", html)]));
    let url = &site.url;
    assert_eq!(
        sandbox.turn(&LOOPBACK, [fetch(url)]).ok(0),
        format!(
            "[{url}/docs/x/y]\nT & U\n\n## Use it\n\nCall `f()`, see more <{url}/docs/a%20b?x%5B%5D=1>.\n\n- one\n- two\n\n```\na\n  <b>\n```\n\nk | v\n1 | 2\n\nHome <{url}/>"
        )
    );
    assert!(!site.last().headers.contains_key("authorization"));
}

#[test]
fn long_odd_and_failing_answers_are_bounded_and_named() {
    let long: String = (1..=1_500_000).map(|number| format!("{number}\n")).collect();
    let answers = [
        page("text/plain", long),
        page("text/plain; charset=ISO-8859-1", b"caf\xe9".to_vec()),
        page("application/zip", b"PK\0\0".to_vec()),
        respond(404, "<p>No such page").header("content-type", "text/html").step(),
        redirect("file:///etc/passwd"),
    ];
    let (sandbox, site) = (Sandbox::new(), site(answers.into_iter().chain((0..10).map(|_| redirect("/")))));
    let run = sandbox.turn(&LOOPBACK, (0..6).map(|number| fetch(&format!("{}/{number}", site.url))));
    let start = run.ok(0);
    assert!(start.len() < 21_000 && start.ends_with("[Only its first 8 MiB were taken.]"), "{}", start.len());
    let (path, offset) = start.split_once("Grep ").unwrap().1.split_once(", or read it from offset=").unwrap();
    let offset = offset.split('.').next().unwrap();
    assert!(sandbox.turn(&[], [call("read", json!({"path": path, "offset": offset}))]).ok(0).starts_with(offset));
    assert!(run.ok(1).ends_with("café"));
    assert_has(run.err(2), "application/zip, and not text");
    assert_has(run.err(3), "HTTP 404\nNo such page");
    assert_has(run.err(4), "no http or https address");
    assert_has(run.err(5), "more than 10 times");
}

#[test]
fn each_host_needs_approval_also_after_a_redirect() {
    let (sandbox, inner) = (Sandbox::new(), site([page("text/plain", "inner")]));
    let by_name = inner.url.replace("127.0.0.1", "LocalHost");
    let outer = site((0..3).map(|_| redirect(&by_name)));
    assert_has(
        sandbox.turn(&["--allow", "web_fetch"], [fetch(&outer.url)]).stderr,
        "--allow 'WebFetch(domain:127.0.0.1)'",
    );
    assert_has(sandbox.turn(&LOOPBACK, [fetch(&outer.url)]).err(0), "contacts localhost");
    assert_has(sandbox.turn(&["--yolo", "--deny", "WebFetch(domain:localhost)"], [fetch(&outer.url)]).err(0), "denies");
    assert!(outer.requests().len() == 2 && inner.requests().is_empty());

    sandbox.server.script([fetch(&outer.url), say("ok")]);
    sandbox.run_with_input(&["--mode", "explore"], "go\ny\ny\n").exits(0);
    assert_has(sandbox.server.last().raw, "inner");
    assert!(!sandbox.has("../.termigo/checkpoints"));
}

#[test]
fn a_name_that_resolves_to_a_private_address_asks_again() {
    let (sandbox, site) = (Sandbox::new(), site([page("text/plain", "inner")]));
    // To a resolver, this is 127.0.0.1.
    let url = site.url.replace("127.0.0.1", "127.1");
    for rule in ["WebFetch(domain:127.1)", "WebFetch(domain:*)"] {
        assert_has(sandbox.turn(&["--allow", rule], [fetch(&url)]).err(0), "127.1 at 127.0.0.1, a private address");
    }
    assert!(site.requests().is_empty());
    assert_has(sandbox.turn(&[&LOOPBACK[..], &["--allow", "WebFetch"]].concat(), [fetch(&url)]).ok(0), "inner");
}

fn searching(answers: impl IntoIterator<Item = Step>) -> (Sandbox, Server) {
    let (mut sandbox, proxy) = (Sandbox::new(), site(answers));
    sandbox.write("../ca.pem", proxy.pose_as(&["html.duckduckgo.com", "api.tavily.com"]));
    sandbox.set("SSL_CERT_FILE", "~/ca.pem");
    sandbox.set("HTTPS_PROXY", &proxy.url);
    (sandbox, proxy)
}

fn search() -> Step {
    call("web_search", json!({"query": "a&b ü"}))
}

#[test]
fn a_search_needs_no_key_and_a_block_is_not_an_empty_result() {
    let results = r#"<a class="result__a" href="https://duckduckgo.com/y.js?ad=1">Buy</a><a class="result__snippet">ad</a>
        <h2><a rel=nofollow class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.org%2F%3Fa%3D1&amp;rut=x">The <b>title</b></a></h2>
        <a class="result__url">example.org</a><a class="result__snippet" href="x">Some <b>words</b> &amp; more</a>"#;
    let (sandbox, proxy) = searching([page("text/html", results), respond(202, "<div class=anomaly>").step()]);
    assert_has(sandbox.turn(&[], [search()]).err(0), "contacts html.duckduckgo.com");
    let run = sandbox.turn(&["--allow", "WebSearch"], [search(), search()]);
    assert_eq!(run.ok(0), "The title\nhttps://example.org/?a=1\nSome words & more");
    assert_has(run.err(1), "limits searches");
    assert_eq!(proxy.last().raw, "q=a%26b%20%C3%BC");
}

#[test]
fn with_a_key_the_search_goes_to_tavily_and_the_key_nowhere_else() {
    let key = "tvly-0123456789abcdef";
    let found = json!({"results": [{"title": "T", "url": "https://example.org", "content": "C"}]});
    let (mut sandbox, proxy) =
        searching([page("application/json", found.to_string()), respond(401, format!("bad {key}")).step()]);
    sandbox.set("TAVILY_API_KEY", key);
    let run = sandbox.turn(&["--yolo"], [search(), search(), bash("echo $TAVILY_API_KEY.")]);
    assert_eq!([run.ok(0), run.ok(2)], ["T\nhttps://example.org\nC", "."]);
    assert_has(run.err(1), "HTTP 401");
    assert_lacks(run.stdout, key);
    let request = proxy.last();
    assert_eq!((&*request.path, &request.headers["authorization"]), ("/search", &format!("Bearer {key}")));
    assert_eq!(request.body["query"], "a&b ü");
}

#[test]
fn powers_deletions_numbers_and_a_base_keep_their_meaning() {
    let html =
        r#"<base href="/docs/"><p>10<sup>3</sup> <del>old</del> <a href="a">x</a></p><ol start=3><li>c<li>d</ol>"#;
    let server = site([page("text/html", html)]);
    let expected = format!("10^3 ~~old~~ x <{}/docs/a>\n\n3. c\n4. d", server.url);
    assert_has(Sandbox::new().ok(fetch(&server.url)), &expected);
}
