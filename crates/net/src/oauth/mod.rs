//! The OAuth 2 flows, for endpoints that the caller names.
//!
//! Each flow is a method of [`Client`], and returns the token endpoint's successful reply. Read
//! that with [`Token`], or parse it into a type of your own.

mod client;
mod code;
mod device;
mod failure;
mod pkce;
mod token;

pub use self::client::{Client, ClientAuth, Form, Refreshed, Registration, overlaid};
pub use self::device::{DeviceLogin, Poll};
pub use self::failure::{is_scope_refused, request_token};
pub use self::pkce::Pkce;
pub use self::token::Token;

/// The `grant_type` of a token exchange (RFC 8693).
pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
