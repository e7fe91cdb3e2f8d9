//! The config's JSON Schema, made from the keys that its readers declare.

use clap::Args;
use freshcred_core::SourceKind;
use freshcred_core::config::{FOR_EACH, Key, POLICY_KEYS, Shape, VALUE_FORMS, VALUE_KEYS};
use freshcred_sources::REGISTRY;
use serde_json::{Map, Value, json};

use crate::app::Output;
use crate::commands::sections::SECTIONS;

/// Text with a brace may become a duration in a `for_each`.
const DURATION: &str = r"^ *([0-9]+|([0-9.]+ *(d|h|m|s|ms|us|µs|ns) *)+) *$|\{";

/// Print the config's JSON Schema, for editors and linters
#[derive(Args)]
#[command(after_help = "\
Editors that use Taplo find it by a first line of `#:schema ./schema.json` in the config.

Example:
  freshcred schema > ~/.config/freshcred/schema.json")]
pub(crate) struct Schema {}

impl Schema {
    pub(crate) fn run(self) -> Output {
        let mut schema = table(&[SECTIONS]);
        // Draft 7 is the newest that TOML editors know.
        schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        schema["title"] = json!("freshcred's config");
        schema["definitions"] = json!({
            "duration": { "type": ["string", "integer"], "pattern": DURATION, "minimum": 0 },
            "value": { "anyOf": [describe(Shape::Text), value_table(&[])] },
        });
        for &kind in REGISTRY.sources {
            schema["definitions"][kind.name()] = source(kind);
        }
        format!("{schema:#}\n").into()
    }
}

fn describe(shape: Shape) -> Value {
    match shape {
        Shape::Text | Shape::Template => json!({ "type": "string" }),
        Shape::Texts => json!({ "type": ["string", "array"], "items": { "type": "string" } }),
        Shape::Words => json!({ "type": "array", "items": { "type": "string" }, "minItems": 1 }),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Number => json!({ "type": "integer", "minimum": 0 }),
        Shape::Duration => reference("duration"),
        Shape::OneOf(choices) => json!({ "enum": choices }),
        Shape::Pattern(pattern) => json!({ "type": "string", "pattern": pattern }),
        Shape::Value | Shape::NameOrValue => reference("value"),
        Shape::Values => describe(Shape::Map(&Shape::Value)),
        Shape::ValueWith(extra) => value_table(extra),
        Shape::Table(groups) => table(groups),
        Shape::Map(each) => json!({ "type": "object", "additionalProperties": describe(*each) }),
        Shape::Open(keys, others) => {
            let mut schema = table(&[keys]);
            schema["additionalProperties"] = describe(*others);
            schema
        }
        Shape::List(each) => {
            json!({ "anyOf": [describe(*each), { "type": "array", "items": describe(*each) }] })
        }
        Shape::Either(shapes) => {
            json!({ "anyOf": shapes.iter().copied().map(describe).collect::<Value>() })
        }
        Shape::Credential => credential(),
        Shape::Any => json!({ "type": "object" }),
    }
}

fn table(groups: &[&[Key]]) -> Value {
    let keys = groups.concat();
    let property = |key: &Key| {
        let mut schema = describe(key.shape);
        schema["description"] = json!(key.help);
        (key.name.to_owned(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(property).collect();
    let mut schema =
        json!({ "type": "object", "properties": properties, "additionalProperties": false });
    if keys.iter().any(|key| key.is_required) {
        schema["required"] =
            keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    }
    schema
}

fn value_table(extra: &[Key]) -> Value {
    let mut schema = table(&[VALUE_KEYS, extra]);
    schema["oneOf"] = VALUE_FORMS.iter().map(|form| json!({ "required": [form] })).collect();
    schema
}

/// By `if`, not `oneOf`, so that a mistake is reported against its own source alone. A table with
/// no `source` may be laid over another, so it is not checked.
fn credential() -> Value {
    let case = |&kind: &&dyn SourceKind| {
        let named = json!({ "source": { "const": kind.name() } });
        json!({ "if": { "required": ["source"], "properties": named }, "then": reference(kind.name()) })
    };
    let names: Value = REGISTRY.sources.iter().map(|kind| kind.name()).collect();
    json!({
        "type": "object",
        "properties": { "source": { "description": "Where it comes from.", "enum": names } },
        "allOf": REGISTRY.sources.iter().map(case).collect::<Value>(),
    })
}

fn source(kind: &dyn SourceKind) -> Value {
    let mut schema =
        table(&[&[POLICY_KEYS, REGISTRY.consumer_keys, &[FOR_EACH]], kind.keys()].concat());
    schema["properties"]["source"] = json!({ "const": kind.name() });
    schema
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}
