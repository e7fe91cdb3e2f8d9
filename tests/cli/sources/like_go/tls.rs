//! Keys, certificates, trust roots and server names.

use super::Expect::*;
use super::*;

const TLS_12: &str = "ssl_protocols TLSv1.2;";
const TLS_13: &str = "ssl_protocols TLSv1.3;";

fn curve(bits: u32) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:P-{bits}")
}

fn server(arguments: &str, expect: Expect) -> Case {
    let name = format!("the server has {arguments}");
    Case { server: format!("{arguments} {NAMES}"), ..case(name, expect) }
}

fn client(arguments: &str, expect: Expect) -> Case {
    let name = format!("the client has {arguments}");
    Case { client: Some(arguments.to_owned()), ..case(name, expect) }
}

#[test]
fn a_ca_may_sign_with_any_curve_and_hash() {
    for bits in [256, 384, 521] {
        check(
            ["-sha256", "-sha384", "-sha512"].map(|hash| Case {
                ca: curve(bits),
                ..server(&format!("{P256} {hash}"), BothWork)
            }),
        );
    }
}

#[test]
fn a_signature_by_another_key_is_refused_with_any_curve() {
    // The new CA has the old one's name.
    let prepare = "openssl x509 -in ca.pem -noout -pubkey | openssl ec -pubin -param_out -out curve
        openssl req -x509 -config /dev/null -newkey ec:curve -nodes -subj /CN=ca -keyout ca.key \
          -addext basicConstraints=critical,CA:TRUE -out ca.pem";
    check([256, 384, 521].map(|bits| Case {
        ca: curve(bits),
        prepare,
        ..server(&format!("{P256} -sha512"), BothFail("has a wrong signature"))
    }));
}

#[test]
fn a_server_may_have_any_key() {
    let pss = format!("{P256} -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest");
    check([
        Case { nginx: TLS_12, ..server(&curve(521), BothWork) },
        Case { nginx: TLS_13, ..server(&curve(521), BothWork) },
        Case { nginx: "ssl_ecdh_curve secp521r1;", ..case("key exchange on P-521", BothWork) },
        Case {
            nginx: "ssl_protocols TLSv1.2; ssl_conf_command SignatureAlgorithms ECDSA+SHA512;",
            ..server(&curve(384), BothWork)
        },
        server("-newkey ed25519", BothWork),
        Case { ca: "-newkey rsa:2048".to_owned(), ..server(&pss, BothWork) },
    ]);
}

#[test]
fn a_client_may_have_any_key_and_a_version_1_certificate() {
    let bare = "openssl ec -in client.key -no_public -out bare.key && mv bare.key client.key";
    check([
        Case { nginx: TLS_12, ..client(&curve(521), BothWork) },
        Case { nginx: TLS_13, ..client(&curve(521), BothWork) },
        client("-newkey ed25519", BothWork),
        client("-newkey rsa:2048 -x509v1", BothWork),
        Case { prepare: bare, ..client(&curve(256), BothWork) },
        Case { prepare: bare, ..client(&curve(384), BothWork) },
        Case { prepare: bare, ..client(&curve(521), BothWork) },
    ]);
}

#[test]
fn the_server_name_is_sent_as_sni() {
    let named = |name, expect| case(name, expect).env("VAULT_TLS_SERVER_NAME", name);
    check([
        named("vault.test", BothWork),
        named("127.0.0.1", BothWork).env("VAULT_ADDR", "https://localhost:{tls}"),
        named("other.test", BothFail("is for 127.0.0.1, 0.0.0.0, vault.test, not for other.test")),
        named("other.test", BothWork).env("VAULT_SKIP_VERIFY", "true"),
    ]);
}

#[test]
fn trust_roots_are_found_where_go_finds_them() {
    let folder = |prepare, expect| {
        let case = Case { prepare, ..case(prepare, expect) };
        case.env("VAULT_CACERT", "").env("VAULT_CAPATH", "{home}roots")
    };
    let damaged =
        "printf -- '-----BEGIN CERTIFICATE-----\\nAAAA\\n-----END CERTIFICATE-----\\n' >>ca.pem";
    check([
        folder("mkdir -p roots/a/b && mv ca.pem roots/a/b", BothWork),
        folder("mkdir roots && ln -s ../ca.pem roots/link", BothWork),
        folder("mkdir roots && mv ca.pem roots && echo a >roots/README", OnlyFreshcredWorks),
        folder("mkdir roots", BothFail("has no certificate")),
        Case { prepare: damaged, ..case("a bundle with a damaged certificate", BothWork) },
        Case { prepare: "cp server.pem ca.pem", ..case("the server's own certificate", BothWork) },
    ]);
}

#[test]
fn what_go_refuses_is_refused_with_its_cause() {
    let dated = |dates, cause| server(&format!("{P256} {dates}"), BothFail(cause));
    let version_1 = |nginx, expect| Case {
        server: format!("{P256} -x509v1"),
        nginx,
        ..case("a version 1 server certificate", expect)
    };
    check([
        dated("-not_before 20200101000000Z -not_after 20200202000000Z", "expired at 2020-02-02"),
        dated("-not_before 20900101000000Z -not_after 20900202000000Z", "until 2090-01-01"),
        server(&format!("{P256} -addext extendedKeyUsage=clientAuth"), BothFail("not for servers")),
        Case {
            nginx: "ssl_ciphers DEFAULT:@SECLEVEL=0;",
            ..server(&format!("{P256} -sha1"), BothFail("a hash or a kind of key"))
        },
        version_1("", BothFail("X.509 v1")),
        version_1(TLS_12, BothWork).env("VAULT_SKIP_VERIFY", "true"),
        version_1(TLS_13, BothWork).env("VAULT_SKIP_VERIFY", "true"),
        Case {
            prepare: "openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout key -out ca.pem",
            ..case("another CA", BothFail("from an unknown CA"))
        },
    ]);
}

#[test]
fn the_intended_differences_name_their_cause() {
    let weak = "ssl_ciphers DEFAULT:@SECLEVEL=0;";
    let refused = OnlyVaultWorks("accepts none of the TLS settings");
    check([
        server(
            &format!("{P256} -addext basicConstraints=CA:TRUE"),
            OnlyVaultWorks("marked as a CA"),
        ),
        Case { nginx: weak, ..server("-newkey rsa:1024", OnlyVaultWorks("under 2048 bits")) },
        Case { nginx: weak, ..client("-newkey rsa:1024", OnlyVaultWorks("2048 to 4096 bits")) },
        Case {
            nginx: "ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-SHA;",
            ..case("only CBC", refused)
        },
        Case { nginx: "ssl_ecdh_curve X25519MLKEM768;", ..case("only post-quantum", refused) },
    ]);
}
