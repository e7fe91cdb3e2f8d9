//! Where a setting is in a file, whatever the format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place(pub(super) Vec<Step>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Step {
    Key(String),
    /// The item of a list that has this `name`.
    Named(String),
}

impl Place {
    pub(crate) fn of(keys: &[&str]) -> Self {
        keys.iter().fold(Self::default(), |place, key| place.key(key))
    }

    pub(crate) fn named(list: &str, name: &str) -> Self {
        Self(vec![Step::Key(list.to_owned()), Step::Named(name.to_owned())])
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Step::Key(key.to_owned())]].concat())
    }

    /// The named item that this is a part of.
    pub(crate) fn owner(&self) -> Option<Self> {
        let (_, above) = self.0.split_last()?;
        let last = above.iter().position(|step| matches!(step, Step::Named(_)))?;
        Some(Self(above[..=last].to_vec()))
    }

    pub(super) fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(Step::Key(key) | Step::Named(key))| key.as_str()).collect()
    }

    pub(super) fn find<'v>(&self, root: &'v Value) -> &'v Value {
        self.0.iter().fold(root, |value, step| match step {
            Step::Key(key) => &value[key],
            Step::Named(name) => {
                let mut items = value.as_array().into_iter().flatten();
                items.find(|item| is_named(item, name)).unwrap_or(&Value::Null)
            }
        })
    }

    pub(super) fn is_only_change(&self, old: &Value, new: &Value, setting: &Value) -> bool {
        self.find(new) == setting && agree_beside(&self.0, old, new)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, step)| match step {
            Step::Key(key) if key.contains([' ', '.', ':']) => write!(f, "[{key}]"),
            Step::Key(key) if index == 0 => write!(f, "{key}"),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Named(name) => write!(f, "[{name}]"),
        })
    }
}

pub(super) fn is_named(item: &Value, name: &str) -> bool {
    item["name"] == name
}

/// A value inside whatever `steps` lead through.
pub(super) fn nest(steps: &[Step], value: &Value) -> Value {
    steps.iter().rfold(value.clone(), |mut inner, step| match step {
        Step::Key(key) => json!({ key: inner }),
        Step::Named(name) => {
            inner["name"] = name.as_str().into();
            json!([inner])
        }
    })
}

/// Whether two values are the same outside what `steps` lead to.
fn agree_beside(steps: &[Step], old: &Value, new: &Value) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let others = |value| -> Vec<(&str, &Value)> {
        match (step, value) {
            (Step::Key(key), &Value::Object(ref members)) => {
                members.iter().filter(|(own, _)| *own != key).map(|(k, v)| (&**k, v)).collect()
            }
            (Step::Named(name), Value::Array(items)) => {
                items.iter().filter(|item| !is_named(item, name)).map(|item| ("", item)).collect()
            }
            (_, Value::Null) => Vec::new(),
            (_, other) => vec![("", other)],
        }
    };
    let here = Place(vec![step.clone()]);
    others(old) == others(new) && agree_beside(rest, here.find(old), here.find(new))
}
