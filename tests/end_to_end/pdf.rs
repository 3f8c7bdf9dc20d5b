//! PDFs, whole and through the real `pdftotext`.

use crate::support::*;

const PDF: &str = "%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 100]/Contents 4 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 42>>stream
BT /F 12 Tf 20 50 Td (Total due: 42) Tj ET
endstream endobj
trailer<</Root 1 0 R>>
%%EOF";

fn read() -> Step {
    call("read", json!({"path": "-bill.pdf"}))
}

fn taking_pdfs(protocol: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("-bill.pdf", PDF);
    sandbox.run(&["config", "set", &format!("providers.{protocol}.pdfs"), "true"]).exits(0);
    sandbox
}

#[test]
fn a_model_that_takes_none_gets_the_text() {
    let mut sandbox = Sandbox::new();
    sandbox.write("-bill.pdf", PDF);
    sandbox.write("broken.pdf", "%PDF-1.4 no");
    assert_eq!(sandbox.ok(read()).trim(), "Total due: 42");
    assert_has(sandbox.err(call("read", json!({"path": "broken.pdf"}))), "cannot read broken.pdf: Syntax");
    sandbox.program_named("pdftotext", "exit 1");
    sandbox.server.script([say("ok")]);
    sandbox.run(&["-p", "sum up @-bill.pdf"]).exits(0);
    assert_has(sandbox.server.last().raw, "Total due: 42");
}

#[test]
fn a_model_that_takes_them_gets_the_file_in_its_own_form() {
    let forms = [
        r#"{"type":"file","file":{"filename":"document.pdf","file_data":"data:application/pdf;base64,JVBERi"#,
        r#"{"type":"input_file","filename":"document.pdf","file_data":"data:application/pdf;base64,JVBERi"#,
        r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi"#,
        r#"{"inlineData":{"mimeType":"application/pdf","data":"JVBERi"#,
    ];
    for (protocol, form) in PROTOCOLS.into_iter().zip(forms) {
        let sandbox = taking_pdfs(protocol);
        sandbox.turn(&["-m", &format!("{protocol}/test")], [read()]).exits(0);
        assert_has(sandbox.server.last().raw, form);
    }
}

#[test]
fn a_refused_pdf_is_dropped_and_then_read_as_text() {
    let sandbox = taking_pdfs("chat");
    let run = sandbox.turn(&[], [read(), respond(400, r#"{"error":"too many pages"}"#).step(), read()]).exits(0);
    assert_has(run.ok(1), "Total due: 42");
    assert_lacks(sandbox.server.last().raw, "JVBERi");
}
