//! What must hold for any input to each parser written here. None may panic or hang either.

mod entry;
pub mod proxy;

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::config::{Catalog, Document};
use freshcred_core::{Fields, Timestamp, Value, duration, text};
use freshcred_net::callback::wire;
use freshcred_net::pem;
use freshcred_protocols::git;
use freshcred_run::socket::Request;
use freshcred_sources::REGISTRY;
use freshcred_sources::command::output;

pub type Target = fn(&[u8]);

/// Each has a folder of that name in `seeds`.
pub const TARGETS: [(&str, Target); 10] = [
    ("callback", callback),
    ("duration", durations),
    ("entry", entry::serve),
    ("git", git),
    ("host", proxy::host),
    ("mask", proxy::mask),
    ("output", plugin_output),
    ("path", proxy::path),
    ("socket", socket),
    ("template", template),
];

fn callback(input: &[u8]) {
    let target = String::from_utf8_lossy(input);
    let Some(answer) = wire::parse(&target, "/cb", "s") else { return };
    assert!(target.starts_with("/cb?"));
    let page = wire::html(&answer.code.err().unwrap_or_default());
    let plain = wire::html("");
    for mark in ["<", "\n"] {
        assert_eq!(page.matches(mark).count(), plain.matches(mark).count());
    }
}

fn durations(input: &[u8]) {
    let Ok(span) = duration::parse(&String::from_utf8_lossy(input)) else { return };
    let shown = duration::parse(&duration::format(span)).expect("what is shown can be read");
    assert!(span.abs_diff(shown) <= (span / 24).max(Duration::from_millis(500)));
}

fn git(input: &[u8]) {
    let request = git::GitRequest::parse(&String::from_utf8_lossy(input));
    let Some((username, password)) = request.username.as_deref().zip(request.secret.clone()) else {
        return;
    };
    let credential = git::Credential::Basic { username: username.into(), password };
    let Ok(reply) = request.reply(&credential, None) else { return };
    let read = git::GitRequest::parse(reply.expose());
    assert!(read.username == request.username && read.secret == request.secret);
    assert_eq!(reply.expose().lines().count(), 2);
}

/// This reaches the readers of UTF-16, JWTs, times and PEM too.
fn plugin_output(input: &[u8]) {
    let Ok(printed) = text::decode(input.to_vec()) else { return };
    let _ = pem::leaves([("file", printed.as_str())]);
    let read = output::read(&printed, &output::Pointers::default(), Timestamp(0));
    let Ok((mut fields, expiry)) = read else { return };
    assert!(expiry.is_none_or(|time| Timestamp::parse(&time.to_string()).is_some()));
    let clean = fields.expose(Fields::CERTIFICATE).to_owned();
    pem::normalise(&mut fields).expect("what was cleaned can be read");
    assert_eq!(fields.expose(Fields::CERTIFICATE), clean);
}

/// Whatever a lender accepts is two lines of a known version, and means the same when written again.
fn socket(input: &[u8]) {
    let parse = |bytes: &[u8]| {
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        Request::parse(lines.next().unwrap_or_default(), lines.next().unwrap_or_default())
    };
    let lines = match parse(input) {
        Ok(request) => request.lines(),
        // It quotes nothing of the request.
        Err(error) => return assert!(error.message.len() < 100 && error.message.is_ascii()),
    };
    assert_eq!(lines.matches('\n').count(), 2);
    assert!(input.starts_with(lines.split_inclusive('\n').next().expect("a line").as_bytes()));
    let again = parse(lines.as_bytes()).expect("what is written can be read");
    let meaning = |request| match request {
        Request::Question(question) => (Some(question.name), question.timeout, None),
        Request::Borrowing(borrowing) => (borrowing.name, borrowing.timeout, borrowing.port),
    };
    assert_eq!(meaning(again), meaning(parse(input).expect("it was accepted")));
}

fn template(input: &[u8]) {
    let template = String::from_utf8_lossy(input);
    let text = format!(
        "[credential]
         a = {{ source = 'static', token = 'a' }}
         'a.b' = {{ source = 'static', token = 'b' }}
         t = {{ source = 'static', token = {{ template = {} }} }}",
        serde_json::Value::from(template.as_ref())
    );
    let document = Arc::new(Document::new(Default::default(), text));
    let read = Catalog::parse(&document, &REGISTRY, &freshcred_core::os::System)
        .and_then(|catalog| catalog.credential("t"));
    let Ok(definition) = read else { return };
    let written_out = |part: &Value| match part {
        Value::Text(text) => text.expose().replace('$', "$$"),
        Value::Credential { definition, part } => {
            format!("${{{}.{}}}", definition.name, part.field().expect("it has one field"))
        }
        _ => panic!("a template holds only text and fields"),
    };
    let parts = definition.values.iter().flat_map(Value::parts);
    // An escape is not written out.
    if template.contains('|') {
        return;
    }
    assert_eq!(parts.map(written_out).collect::<String>(), template);
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// When the fuzzer finds an input that fails, add it to the seeds.
    #[test]
    fn every_seed_and_each_of_its_beginnings_passes() {
        for (name, target) in super::TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            for seed in fs::read_dir(folder).unwrap() {
                let seed = fs::read(seed.unwrap().path()).unwrap();
                for length in 0..=seed.len() {
                    target(&seed[..length]);
                }
            }
        }
    }
}
