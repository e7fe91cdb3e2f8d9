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

    /// Takes the setting out, with whatever held nothing else.
    pub(super) fn clear(&self, root: &mut Value) {
        clear(&self.0, root);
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

fn clear(steps: &[Step], value: &mut Value) {
    let is_empty = match (steps.split_first(), &mut *value) {
        (None, _) => true,
        (Some((Step::Key(key), rest)), Value::Object(members)) => {
            members.get_mut(key).into_iter().for_each(|member| clear(rest, member));
            members.retain(|own, member| own != key || !member.is_null());
            members.is_empty()
        }
        (Some((Step::Named(name), rest)), Value::Array(items)) => {
            items.iter_mut().filter(|item| is_named(item, name)).for_each(|item| clear(rest, item));
            let bare = json!({ "name": name });
            items.retain(|item| !item.is_null() && *item != bare);
            items.is_empty()
        }
        _ => false,
    };
    if is_empty {
        *value = Value::Null;
    }
}
