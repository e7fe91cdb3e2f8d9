use std::io::{Read, Write};
use std::net::TcpStream;

use freshcred_testkit::http::{Client, Proxy, Request, Response, Server, Tls};
use freshcred_testkit::{Ca, eventually};
use serde_json::{Value, json};

fn echo(request: &Request) -> Response {
    Response::json(200, json!({ "body": request.json(), "q": request.query("q") }))
}

fn exchange(mut stream: impl Read + Write, request: &str) -> String {
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).expect("a write");
    stream.read_to_string(&mut reply).expect("a reply");
    reply
}

#[test]
fn a_tls_double_logs_requests_and_keeps_the_connection() {
    let ca = Ca::generate();
    let server = Server::https(Tls::new(&ca), echo);
    let client = Client::new(server.url(), &ca.pem());
    for n in 0..20 {
        let reply = client.send("POST", "/echo?q=a%20b", &[], &json!(n)).unwrap();
        assert_eq!(reply.body, json!({ "body": n, "q": "a b" }));
    }
    assert_eq!(server.count("/echo"), 20);
    assert!(server.connections() < 20);
}

#[test]
fn mutual_tls_needs_a_client_certificate() {
    let ca = Ca::generate();
    let server = Server::https(Tls::mutual(&ca), echo);
    assert!(Client::new(server.url(), &ca.pem()).send("GET", "/", &[], &Value::Null).is_err());

    let own = ca.issue(&["client"]);
    let identity = reqwest::Identity::from_pem((own.certificate + &own.private_key).as_bytes());
    Client::builder(&ca.pem())
        .identity(identity.unwrap())
        .build()
        .unwrap()
        .get(server.url())
        .send()
        .unwrap();
    assert!(server.requests()[0].client_certificate.is_some());
}

#[test]
fn the_proxy_tunnels_any_name_to_its_double() {
    let ca = Ca::generate();
    let server = Server::https(Tls::presenting(&ca.issue(&["double.invalid"])), echo);
    let proxy = Proxy::to(&server);
    let client = Client::builder(&ca.pem())
        .proxy(reqwest::Proxy::all(proxy.url()).unwrap())
        .build()
        .unwrap();
    assert_eq!(client.get("https://double.invalid/").send().unwrap().status(), 200);
    assert_eq!(proxy.requests()[0].target, "double.invalid:443");
}

#[test]
#[cfg(unix)]
fn raw_bytes_drip_over_a_unix_socket() {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    let path = tempfile::tempdir().unwrap();
    let path = path.path().join("socket");
    let _server = Server::unix(&path, |_| Response::raw("junk").drip(Duration::from_millis(1)));
    assert_eq!(exchange(UnixStream::connect(&path).unwrap(), "GET / HTTP/1.1\r\n\r\n"), "junk");
}

#[test]
fn a_stall_lasts_until_the_double_is_dropped() {
    let server = Server::http(|_| Response::stall());
    let stream = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    let caller = std::thread::spawn(|| exchange(stream, "GET / HTTP/1.1\r\n\r\n"));
    eventually("the request arrives", || server.count("/") == 1);
    assert!(!caller.is_finished());
    drop(server);
    assert_eq!(caller.join().unwrap(), "");
}

#[test]
#[cfg(unix)]
fn a_script_counts_its_runs_in_a_cleared_environment() {
    let sandbox = freshcred_testkit::Sandbox::new("/nonexistent");
    let script = sandbox.script("hello", r#"echo "$RUN ${CARGO_PKG_NAME-unset}""#);
    sandbox.cmd("hello").run().success().silent().stdout_is("1 unset\n");
    sandbox.sh("hello").run().success().stdout_is("2 unset\n");
    assert_eq!(script.runs(), 2);
}
