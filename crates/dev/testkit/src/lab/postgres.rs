//! A real PostgreSQL that asks every user for a password.

use std::process::{Command, Output};

use rustix::process::Signal;
use serde_json::json;

use super::{Daemon, Port, Vault};
use crate::{eventually, programs};

/// The superuser's name, and its password.
const ADMIN: &str = "admin";

pub struct Postgres {
    daemon: Daemon,
    pub port: Port,
}

impl Postgres {
    pub(super) fn start() -> Self {
        let port = Port::claim();
        let script = format!(
            r#""$1" --pgdata data --username {ADMIN} --pwfile password --auth scram-sha-256 --no-sync
               exec "$2" -D data -h 127.0.0.1 -p {port} -k '' -F -c dynamic_shared_memory_type=mmap"#
        );
        let (files, programs) = ([("password", ADMIN)], ["initdb", "postgres"]);
        let mut daemon = Daemon::start_unprivileged("postgres", &files, &script, &programs);
        daemon.wait_until(|| psql(&port, ADMIN, ADMIN, "SELECT 1").status.success());
        Self { daemon, port }
    }

    /// Mounts a database engine whose connection `lab` leads here, and returns its path.
    pub fn mount_in(&self, vault: &Vault) -> String {
        let (mount, port) = (vault.enable_engine("database"), &self.port);
        let login = "{{username}}:{{password}}";
        let connection = json!({
            "plugin_name": "postgresql-database-plugin", "allowed_roles": "*",
            "connection_url": format!("postgresql://{login}@127.0.0.1:{port}/postgres?sslmode=disable"),
            "username": ADMIN, "password": ADMIN,
        });
        vault.write(&format!("{mount}/config/lab"), connection);
        mount
    }

    /// Runs a statement as the superuser, which must succeed.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        let output = psql(&self.port, ADMIN, ADMIN, sql);
        assert!(output.status.success(), "{sql}: {output:?}");
    }

    /// Whether this login works. Any failure but a wrong password fails the test.
    #[track_caller]
    pub fn accepts(&self, user: &str, password: &str) -> bool {
        let output = psql(&self.port, user, password, "SELECT 1");
        let is_refused = String::from_utf8_lossy(&output.stderr).contains("authentication failed");
        assert!(output.status.success() || is_refused, "{output:?}");
        !is_refused
    }
}

impl Drop for Postgres {
    /// A server that is killed leaves its shared memory behind, so this one is told to quit.
    fn drop(&mut self) {
        if !self.daemon.has_ended() {
            self.daemon.signal(Signal::QUIT);
            eventually("PostgreSQL has ended", || self.daemon.has_ended());
        }
    }
}

fn psql(port: &Port, user: &str, password: &str, sql: &str) -> Output {
    Command::new(programs::find("psql").expect("a program that was checked for"))
        .args(["--no-psqlrc", "--no-password", "--command", sql])
        .arg(format!(
            "host=127.0.0.1 port={port} dbname=postgres sslmode=disable gssencmode=disable"
        ))
        .env_clear()
        .envs([("PGUSER", user), ("PGPASSWORD", password)])
        .output()
        .expect("psql")
}
