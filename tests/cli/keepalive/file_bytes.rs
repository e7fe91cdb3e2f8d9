//! What goes to a file keeps its bytes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, eventually};
use serde_json::json;

use crate::support::*;

const KEYSTORE: &[u8] = b"\xFE\xED\xFE\xED\0\x80\xFF\xFF\r\n";

/// Checks what a value puts in a file of a set, and in one of `as_file`.
fn assert_writes(sandbox: &Sandbox, credentials: &str, value: &str, expected: &[u8]) {
    sandbox.config(format!(
        "{credentials}
         [files.set]
         dir = '~/out'
         content.file = {{ {value} }}
         [env.run]
         FILE = {{ {value}, as_file = true }}"
    ));
    sandbox.cmd("freshcred exec run --files set -- sh -c").arg("cp \"$FILE\" copy").run().success();
    for path in ["out/file", "copy"] {
        assert_eq!(fs::read(sandbox.path(path)).expect("a file"), expected, "{value}");
    }
}

#[test]
fn a_file_a_command_and_a_variable_keep_every_byte() {
    let mut sandbox = sandbox();
    for content in [KEYSTORE, b"line\n", b"\xEF\xBB\xBFa\r\n", b"\xFF\xFEa\0"] {
        sandbox.write("in", content);
        assert_writes(&sandbox, "", "file = '~/in'", content);
        assert_writes(&sandbox, "", "command = ['cat', '../../in']", content);
    }
    sandbox.set_env("IN", OsStr::from_bytes(b"caf\xE9\n"));
    assert_writes(&sandbox, "", "env = 'IN'", b"caf\xE9\n");
}

#[test]
fn base64_is_decoded_in_any_usual_spelling() {
    let (sandbox, padded) = (sandbox(), STANDARD.encode(KEYSTORE));
    let wrapped = format!("{}\r\n{}\r\n", &padded[..8], &padded[8..]);
    for encoded in [padded, wrapped, URL_SAFE_NO_PAD.encode(KEYSTORE)] {
        sandbox.write("in", encoded);
        assert_writes(&sandbox, "", "file = '~/in', base64 = true", KEYSTORE);
    }
}

#[test]
fn a_keystore_comes_out_of_a_secrets_field() {
    let vault = fake_vault(600);
    let server = Server::http(move |request: &Request| match request.path() {
        "/v1/kv/store" => {
            Response::json(200, json!({ "data": { "jks": STANDARD.encode(KEYSTORE) } }))
        }
        _ => vault(request),
    });
    let credentials = fake_login(server.url()) + &secret("kv/store");
    let value = "credential = 'secret', field = 'jks', base64 = true";
    assert_writes(&sandbox(), &credentials, value, KEYSTORE);
}

#[test]
fn base64_gives_text_elsewhere_and_its_errors_quote_nothing() {
    let sandbox =
        configured("[credential.a]\nsource = 'static'\ntoken = { env = 'IN', base64 = true }");
    let get = |content: &str| sandbox.cmd("freshcred get a").env("IN", content).run();
    assert_eq!(get(&STANDARD.encode("hunter2")).line(), "hunter2");
    get("hunter2!")
        .code(CONFIG)
        .stderr_has("the variable IN is not base64")
        .stderr_lacks("hunter2");
    get(&STANDARD.encode(KEYSTORE)).code(CONFIG).stderr_has("does not decode to text");
}

#[test]
fn an_encoded_input_is_watched() {
    let sandbox =
        configured("[files.set]\ndir = '~/out'\ncontent.file = { file = '~/in', base64 = true }");
    sandbox.write("in", STANDARD.encode("first"));
    let _watcher = sandbox.cmd("freshcred sync --watch").spawn();
    let holds = |content: &[u8]| fs::read(sandbox.path("out/file")).is_ok_and(|own| own == content);
    eventually("the file is written", || holds(b"first"));
    sandbox.write("in", STANDARD.encode(KEYSTORE));
    eventually("the file is replaced", || holds(KEYSTORE));
}
