//! `source = "command"`: whatever another program prints.

pub mod output;
pub mod plugins;

pub(crate) mod variables;

mod exec_credential;

use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{
    Declaration, Digest, Environment, Error, Fields, Grant, Hasher, Kind, Life, Program, Result,
    SessionFile, Source, SourceKind, Timestamp, Value, os,
};
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo};

use self::output::Pointers;
use self::plugins::Plugin;

/// How long an answer is kept if a logout of its plugin could not be seen.
pub const UNSEEN_SESSION_MAX_AGE: Duration = Duration::from_secs(15 * 60);

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "command",
    keys: &[&[
        Key::required("command", Shape::Words, "The program and its arguments. No shell is used."),
        Key::new("env", Shape::Values, "More variables for the program."),
        Key::new(
            "cache_for",
            Shape::Duration,
            "How long to keep output that states no expiry. Default: not at all.",
        ),
        Key::new(
            "max_age",
            Shape::Duration,
            "The longest time to keep any output, whatever its expiry.",
        ),
        Key::new(
            "vary_env",
            Shape::Texts,
            "The only variables that decide whose credential it prints; * is a wildcard.",
        ),
        Key::new("vary_files", Shape::Texts, "Files that decide whose credential it prints."),
        Key::new(
            "fields",
            Shape::Map(&Shape::Text),
            "For JSON of no known format: each field's JSON pointer.",
        ),
        Key::new(
            "expiry",
            Shape::Text,
            "For JSON of no known format: the JSON pointer to a time or a number of seconds.",
        ),
    ]],
    read: Command::read,
    renew: None,
    check: None,
    revokers: &[],
};

pub(crate) struct Command {
    program: Program,
    env: Vec<(String, Value)>,
    cache_for: Option<Duration>,
    max_age: Option<Duration>,
    pointers: Pointers,
    /// Another program's settings name it, so nobody has asked freshcred to cache it.
    is_process: bool,
}

impl Command {
    /// A profile's `credential_process`. Its output is cached only if a logout can be seen.
    pub(crate) fn of_process(program: Program) -> Self {
        let pointers = Pointers::default();
        Self {
            program,
            env: Vec::new(),
            cache_for: None,
            max_age: None,
            pointers,
            is_process: true,
        }
    }

    fn read(table: &Table) -> Result<Self> {
        let pointer = |item: &Item| match item.text()? {
            pointer if pointer.is_empty() || pointer.starts_with('/') => Ok(pointer),
            _ => Err(item.expected("a JSON pointer, such as \"/data/token\"")),
        };
        let fields = table.optional("fields", Item::table)?;
        let fields = fields
            .iter()
            .flat_map(Table::items)
            .map(|item| Ok((item.key.to_owned(), pointer(&item)?)));
        let program = table.program()?;
        table.implied(Value::Command { program: program.clone(), rotates: false });
        Ok(Self {
            program,
            env: table.optional("env", read_env)?.unwrap_or_default(),
            cache_for: table.optional("cache_for", Item::duration)?,
            max_age: table.optional("max_age", Item::duration)?,
            pointers: Pointers {
                fields: fields.collect::<Result<_>>()?,
                expiry: table.optional("expiry", pointer)?,
            },
            is_process: false,
        })
    }
}

impl Source for Command {
    fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        key.add(ExecInfo::parse(env.var(EXEC_INFO)?.as_deref())?.cluster_identity());
        // Any program may ask a metadata server.
        if self.program.vary.env.is_none() {
            key.add(os::machine());
        }
        Ok(())
    }

    /// A login with the plugin's own command may end a failure. And a wrapped plugin gets a new
    /// attempt from each new kubectl, as the bare one would, since not every login can be seen.
    fn circumstances(&self, env: &dyn Environment) -> Option<Digest> {
        let mut parts: Vec<_> =
            self.session(env).iter().map(|file| file.digest.to_string()).collect();
        if self.program.is_wrapped_plugin || os::caller_is_completing() {
            parts.push(format!("{:?}", os::caller()));
        }
        (!parts.is_empty()).then(|| Digest::of(&[&parts.concat()]))
    }

    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        // A worker has no terminal, whatever kubectl told its caller.
        let info = cx
            .env()
            .var(EXEC_INFO)?
            .map(|info| if cx.has_person() { info } else { ExecInfo::without_person(&info) });
        let (started, session_before) = (cx.now(), self.session(cx.env()));
        let texts =
            self.env.iter().map(|(_, value)| cx.value(value)).collect::<Result<Vec<_>>>()?;
        let names = self.env.iter().map(|(name, _)| name.as_str());
        let mut env = Vec::from_iter(names.zip(texts.iter().map(|text| Some(text.expose()))));
        env.push((EXEC_INFO, info.as_deref()));
        let printed = cx.run(&self.program, &env)?;
        let session_files = self.session(cx.env());
        let grant = self.read_output(printed.expose(), started, cx.now())?;

        let plugin = self.plugin(cx.env());
        // `env` may move a plugin's files.
        let hides_login =
            plugin.as_ref().is_some_and(|plugin| plugin.hides_login || !self.env.is_empty());
        let max_age = self.max_age.or(hides_login.then_some(UNSEEN_SESSION_MAX_AGE));
        let is_login_unseen = match plugin {
            Some(plugin) if plugin.runs_process(cx.env()) => self.max_age.is_none(),
            _ => self.is_process && (hides_login || plugin.is_none()),
        };
        // Usually that was the plugin's own login, but somebody may have switched accounts after it
        // had read the files.
        let has_session_changed = session_files != session_before;
        let is_single_use = is_login_unseen
            || has_session_changed
            || [self.cache_for, self.max_age].contains(&Some(Duration::ZERO));
        let subject = Claims::of(grant.fields.expose(Fields::TOKEN))
            .and_then(|claims| claims.text("sub").map(str::to_owned));
        Ok(Grant {
            subject,
            is_single_use,
            // Many plugins have a cache of their own.
            is_new: false,
            kept_until: max_age.map(|age| cx.now() + age),
            session_files,
            ..grant
        })
    }
}

impl Command {
    fn plugin(&self, env: &dyn Environment) -> Option<Plugin> {
        Plugin::of(&self.program.name, &self.program.arguments, env)
    }

    fn session(&self, env: &dyn Environment) -> Vec<SessionFile> {
        self.plugin(env).unwrap_or_default().session(self.program.folder.as_deref())
    }

    fn read_output(&self, printed: &str, started: Timestamp, now: Timestamp) -> Result<Grant> {
        let label = self.program.label();
        let unusable = |mut error: Error| {
            error.hint.get_or_insert_with(|| "run the command by itself to see its output".into());
            error.kind(Kind::Other).context(format!("cannot use the output of `{label}`"))
        };
        let unstated = match self.cache_for {
            None | Some(Duration::ZERO) => Life::Once,
            Some(span) => Life::CachedFor(span),
        };
        if self.program.is_wrapped_plugin
            && let Some(reply) = exec_credential::parse(printed)
        {
            return exec_credential::grant(&reply, unstated, now).map_err(unusable);
        }
        match output::read(printed, &self.pointers, started).map_err(unusable)? {
            (_, Some(expiry)) if expiry <= now => Err(Error::other(format!(
                "`{label}` printed a credential that expired at {expiry}"
            ))
            .hint("run the command by itself to see why, and check this machine's clock")),
            (fields, expiry) => Ok(Grant::new(fields, expiry.map_or(unstated, Life::Until))),
        }
    }
}

fn read_env(item: &Item) -> Result<Vec<(String, Value)>> {
    let values = item.values()?;
    if values.iter().any(|(name, _)| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(item.error("a variable's name may not be empty or hold `=`"));
    }
    Ok(values)
}
