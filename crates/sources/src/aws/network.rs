//! Where AWS's services are, and how to reach them.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::{Definition, Environment, Error, Hasher, Result, Site, Transport, Value};
use freshcred_net::http::{self, Address};

use super::Aws;
use super::instance::MetadataSettings;

/// The settings of every AWS source, beside those of HTTP.
pub(super) const KEYS: &[Key] = &[
    Key::new(
        "region",
        Shape::Text,
        "The AWS region. Default: the parent's, AWS_REGION, or the profile's.",
    ),
    Key::new("fips", Shape::Flag, "Use FIPS endpoints."),
    Key::new("endpoints", Shape::Table(&[ENDPOINT_KEYS]), "Base URLs in place of AWS's own."),
];

const ENDPOINT_KEYS: &[Key] = &[
    Key::new("sts", Shape::Text, "Replaces https://sts.REGION.amazonaws.com."),
    Key::new("sso", Shape::Text, "Replaces https://portal.sso.REGION.amazonaws.com."),
    Key::new("oidc", Shape::Text, "Replaces https://oidc.REGION.amazonaws.com."),
    Key::new("ecr", Shape::Text, "Replaces https://api.ecr.REGION.amazonaws.com."),
    Key::new("codeartifact", Shape::Text, "Replaces https://codeartifact.REGION.amazonaws.com."),
    Key::new("eks", Shape::Text, "Replaces https://eks.REGION.amazonaws.com."),
    Key::new(
        "secretsmanager",
        Shape::Text,
        "Replaces https://secretsmanager.REGION.amazonaws.com.",
    ),
    Key::new("ssm", Shape::Text, "Replaces https://ssm.REGION.amazonaws.com."),
    Key::new("signin", Shape::Text, "Replaces https://us-east-1.signin.aws.amazon.com."),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Service {
    /// Its key in `endpoints`, and its name in a signature.
    pub(super) name: &'static str,
    /// The variable that overrides its address.
    pub(super) variable: &'static str,
    /// What comes before the region in its host's name.
    host: &'static str,
}

pub(super) const STS: Service = Service::new("sts", "AWS_ENDPOINT_URL_STS", "sts");
pub(super) const SSO: Service = Service::new("sso", "AWS_ENDPOINT_URL_SSO", "portal.sso");
pub(super) const OIDC: Service = Service::new("oidc", "AWS_ENDPOINT_URL_SSO_OIDC", "oidc");
pub(super) const ECR: Service = Service::new("ecr", "AWS_ENDPOINT_URL_ECR", "api.ecr");
pub(super) const CODEARTIFACT: Service =
    Service::new("codeartifact", "AWS_ENDPOINT_URL_CODEARTIFACT", "codeartifact");
pub(super) const EKS: Service = Service::new("eks", "AWS_ENDPOINT_URL_EKS", "eks");
pub(super) const SECRETS_MANAGER: Service =
    Service::new("secretsmanager", "AWS_ENDPOINT_URL_SECRETS_MANAGER", "secretsmanager");
pub(super) const SSM: Service = Service::new("ssm", "AWS_ENDPOINT_URL_SSM", "ssm");
const SIGNIN: Service = Service::new("signin", "AWS_ENDPOINT_URL_SIGNIN", "signin");
pub(super) const SERVICES: [Service; 9] =
    [STS, SSO, OIDC, ECR, CODEARTIFACT, EKS, SECRETS_MANAGER, SSM, SIGNIN];

/// The partitions that have a public console: the host for signing in, and the console's own.
const CONSOLES: [(&str, &str, &str); 3] = [
    ("aws", "us-east-1.signin.aws.amazon.com", "console.aws.amazon.com"),
    ("aws-cn", "signin.amazonaws.cn", "console.amazonaws.cn"),
    ("aws-us-gov", "signin.amazonaws-us-gov.com", "console.amazonaws-us-gov.com"),
];

/// Each partition: how its regions begin, its name in an ARN, its first region, and its domains
/// without and with IPv6. The last one fits any region.
const PARTITIONS: [(&str, &str, &str, [&str; 2]); 8] = [
    ("cn-", "aws-cn", "cn-north-1", ["amazonaws.com.cn", "api.amazonwebservices.com.cn"]),
    ("us-gov-", "aws-us-gov", "us-gov-west-1", ["amazonaws.com", "api.aws"]),
    ("eusc-", "aws-eusc", "eusc-de-east-1", ["amazonaws.eu", "api.amazonwebservices.eu"]),
    ("us-iso-", "aws-iso", "us-iso-east-1", ["c2s.ic.gov", "api.aws.ic.gov"]),
    ("us-isob-", "aws-iso-b", "us-isob-east-1", ["sc2s.sgov.gov", "api.aws.scloud"]),
    ("eu-isoe-", "aws-iso-e", "eu-isoe-west-1", ["cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"]),
    ("us-isof-", "aws-iso-f", "us-isof-south-1", ["csp.hci.ic.gov", "api.aws.hci.ic.gov"]),
    ("", "aws", "us-east-1", ["amazonaws.com", "api.aws"]),
];

/// Patterns of the hosts of all services in a region's partition, with a space between them.
pub fn domains_of(region: Option<&str>) -> String {
    let found = PARTITIONS.iter().find(|(start, ..)| region.unwrap_or_default().starts_with(start));
    let (.., [usual, dual_stack]) = found.expect("the last partition fits any region");
    format!("*.{usual} *.{dual_stack}")
}

/// Stands for the one STS that is in no region.
pub(super) const GLOBAL: &str = "aws-global";

#[derive(Clone, Default)]
pub(super) struct Network {
    pub(super) region: Option<String>,
    pub(super) endpoints: BTreeMap<Service, Address>,
    pub(super) is_fips: bool,
    pub(super) is_dual_stack: bool,
    pub(super) transport: Transport,
    pub(super) metadata: MetadataSettings,
}

impl Service {
    const fn new(name: &'static str, variable: &'static str, host: &'static str) -> Self {
        Self { name, variable, host }
    }
}

impl Network {
    /// Puts AWS's variables in place of what is set. `AWS_ENDPOINT_URL` is not among them: it is
    /// often set for a copy of S3, which must not get identity tokens.
    pub(super) fn with_variables(mut self, env: &dyn Environment) -> Result<Self> {
        let flag = |name| Ok::<_, Error>(env.var(name)?.map(|text| is_true(&text)));
        self.is_fips = flag("AWS_USE_FIPS_ENDPOINT")?.unwrap_or(self.is_fips);
        self.set_region(region_in_variables(env)?);
        self.is_dual_stack = flag("AWS_USE_DUALSTACK_ENDPOINT")?.unwrap_or(self.is_dual_stack);
        let ca_file = env.path("AWS_CA_BUNDLE").or(self.transport.ca_file);
        self.transport.ca_file = ca_file.or_else(|| env.path("REQUESTS_CA_BUNDLE"));
        for service in SERVICES {
            if let Some(text) = env.var(service.variable)? {
                let address =
                    Address::parse(&text).map_err(|error| error.context(service.variable))?;
                self.endpoints.insert(service, address);
            }
        }
        if flag("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")? == Some(true) {
            self.endpoints.clear();
        }
        Ok(self)
    }

    /// Puts a table's settings in place of what is set.
    pub(super) fn with_settings(mut self, table: &Table) -> Result<Self> {
        self.set_region(table.optional("region", read_region)?);
        self.is_fips = table.optional("fips", Item::flag)?.unwrap_or(self.is_fips);
        if let Some(endpoints) = table.optional("endpoints", Item::table)? {
            endpoints.allow(&[ENDPOINT_KEYS])?;
            for service in SERVICES {
                let address = endpoints.optional(service.name, Address::read)?;
                self.endpoints.extend(address.map(|address| (service, address)));
            }
        }
        self.transport = http::transport::overlay(self.transport, table)?;
        Ok(self)
    }

    /// Takes a region, if one is given. As for the CLI, `fips` in its name asks for FIPS endpoints.
    pub(super) fn set_region(&mut self, name: Option<String>) {
        let Some(name) = name else { return };
        let region = name.replace("fips-", "").replace("-fips", "");
        self.is_fips |= region != name;
        self.region = Some(region);
    }

    /// What a child starts from: its parent's settings, or the variables if that is of another kind.
    pub(super) fn inherited(parent: &Arc<Definition>, env: &dyn Environment) -> Result<Self> {
        match parent.source_as::<Aws>() {
            Some(aws) => Ok(aws.network.clone()),
            None => Self::default().with_variables(env),
        }
    }

    pub(super) fn require_region(&self) -> Result<&str> {
        self.region.as_deref().ok_or_else(|| {
            Error::config("no AWS region is set").hint("set `region`, or AWS_REGION")
        })
    }

    /// Where requests go.
    pub(super) fn address(&self, service: Service, region: &str) -> Address {
        match self.endpoints.get(&service) {
            Some(address) => address.clone(),
            None => self.public_address(service, region),
        }
    }

    /// AWS's own address, whatever `endpoints` says.
    pub(super) fn public_address(&self, service: Service, region: &str) -> Address {
        if (service, region, self.is_fips, self.is_dual_stack) == (STS, GLOBAL, false, false) {
            return Address::parse("https://sts.amazonaws.com").expect("it is an address");
        }
        let mut partitions = PARTITIONS.iter();
        let (_, partition, _, domains) =
            partitions.find(|(start, ..)| region.starts_with(start)).expect("the last fits");
        let domain = domains[usize::from(self.is_dual_stack)];
        let host =
            if self.is_dual_stack { service.host.trim_start_matches("api.") } else { service.host };
        // In GovCloud, the plain hosts of these are the FIPS ones.
        let is_always_fips = region.starts_with("us-gov-")
            && !self.is_dual_stack
            && [STS, SSO, OIDC, EKS, SSM].contains(&service);
        let host = match service {
            _ if !self.is_fips || is_always_fips => host.to_owned(),
            EKS if !self.is_dual_stack && *partition == "aws" => "fips.eks".to_owned(),
            _ => format!("{host}-fips"),
        };
        Address::parse(&format!("https://{host}.{region}.{domain}")).expect("the region is checked")
    }

    /// Where to sign in to the console, and the region's first page there.
    pub(super) fn console_addresses(&self, region: &str) -> Result<(Address, String)> {
        let partition = PARTITIONS.iter().find(|(start, ..)| region.starts_with(start));
        let found = CONSOLES.iter().find(|(name, ..)| partition.is_some_and(|own| own.1 == *name));
        let (_, sign_in, console) = found.ok_or_else(|| {
            Error::config(format!("the address of the console for {region} is not known"))
                .hint("sign in there by hand")
        })?;
        let address = match self.endpoints.get(&SIGNIN) {
            Some(address) => address.clone(),
            None => Address::parse(&format!("https://{sign_in}"))?,
        };
        Ok((address, format!("https://{console}/console/home?region={region}")))
    }

    pub(super) fn site(&self, service: Service, region: &str) -> Site {
        self.address(service, region).site("/", &self.transport)
    }

    /// Adds the overridden addresses of `services` to a key. Returns whether there is any.
    pub(super) fn identify(&self, services: &[Service], key: &mut Hasher) -> bool {
        let overridden: Vec<_> =
            services.iter().filter_map(|one| self.endpoints.get(one)).collect();
        for address in &overridden {
            key.add(address.as_str());
        }
        !overridden.is_empty()
    }

    /// The values that a request reads.
    pub(super) fn values(&self) -> Vec<Value> {
        let Transport { client_cert, client_key, headers, .. } = &self.transport;
        let headers = headers.iter().map(|(_, value)| value);
        client_cert
            .iter()
            .chain(client_key)
            .chain(headers)
            .map(|one| one.undecoded().clone())
            .collect()
    }
}

/// The region to use where any of the partition of `arn` will do.
pub(super) fn first_region(arn: &str) -> &'static str {
    let name = arn.split(':').nth(1);
    let own = PARTITIONS.iter().find(|(_, partition, ..)| Some(*partition) == name);
    own.map_or("us-east-1", |(_, _, region, _)| region)
}

/// Reads a `region` setting.
pub(crate) fn read_region(item: &Item) -> Result<String> {
    checked_region(item.str()?).map_err(|error| item.locate(error))
}

/// The region in AWS's variables, if one is set.
pub(crate) fn region_in_variables(env: &dyn Environment) -> Result<Option<String>> {
    for name in ["AWS_REGION", "AWS_DEFAULT_REGION"] {
        if let Some(text) = env.var(name)? {
            return checked_region(&text).map(Some).map_err(|error| error.context(name));
        }
    }
    Ok(None)
}

/// Checks the name of a region, since it becomes part of a host name.
pub(super) fn checked_region(text: &str) -> Result<String> {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    let region = text.trim();
    if region.is_empty() || region.to_lowercase().starts_with("xn--") || !region.bytes().all(is_fit)
    {
        return Err(
            Error::config("it is not the name of a region").hint("use a name such as eu-west-1")
        );
    }
    Ok(region.to_owned())
}

pub(super) fn is_true(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("true")
}
