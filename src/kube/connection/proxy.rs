//! Choosing a proxy as kubectl does.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// `given` is the kubeconfig's `proxy-url`, which holds whatever the environment says.
pub fn choose(server: &Uri, given: Option<&str>) -> anyhow::Result<Option<Intercept>> {
    choose_by(server, given, |name| std::env::var(name).ok())
}

fn choose_by(
    server: &Uri,
    given: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Intercept>> {
    let variable = |name: &str| {
        let values = [name, &name.to_lowercase()].map(&environment);
        values.into_iter().flatten().find(|text| !text.is_empty())
    };
    let name = match server.scheme_str() {
        Some("https") => "HTTPS_PROXY",
        _ => "HTTP_PROXY",
    };
    let (origin, url) = match (given, variable(name)) {
        (Some(url), _) => ("proxy-url", url.to_owned()),
        (None, Some(url)) if !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => {
            (name, url)
        }
        _ => return Ok(None),
    };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    let is_usable = |proxy: &Intercept| {
        let scheme = proxy.uri().scheme_str();
        matches!(scheme, Some("http" | "https" | "socks5" | "socks5h"))
    };
    // The URL may hold a password, so it is not repeated.
    (proxy.filter(is_usable).map(Some))
        .with_context(|| format!("{origin} is not an http, https or socks5 URL"))
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    if host == "localhost" || address.is_ok_and(|address| address.is_loopback()) {
        return true;
    }
    // Go allows three things that the matcher does not: a port, `*.`, and `*` for an address.
    let has_tls = server.scheme_str() == Some("https");
    let usual_port = if has_tls { 443 } else { 80 };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let entries = no_proxy.split(',').map(|entry| match entry.trim() {
        "*" => host,
        entry => entry.strip_suffix(&port).unwrap_or(entry),
    });
    let entries: Vec<_> = entries.map(|it| it.trim_matches(['*', '[', ']'])).collect();
    let matcher = Matcher::builder().all("proxy").no(entries.join(","));
    matcher.build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, given: Option<&str>, variables: &[(&str, &str)]) -> Option<String> {
        let environment = |name: &str| {
            let found = variables.iter().find(|(known, _)| *known == name);
            found.map(|(_, value)| value.to_string())
        };
        let proxy = choose_by(&server.parse().unwrap(), given, environment).unwrap();
        proxy.map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn no_proxy_reads_as_in_go() {
        for (server, no_proxy, is_direct) in [
            ("https://10.0.0.1:6443", "", false),
            ("https://10.0.0.1:6443", "a, 10.0.0.0/8,", true),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", true),
            ("https://10.0.0.1:6443", "10.0.0.1:443", false),
            ("https://10.0.0.1", "*", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://api.corp.test", "corp.test", true),
            ("https://api.corp.test", "*.CORP.test:443", true),
            ("https://api.corp.test", "orp.test,<local>", false),
            ("https://127.0.0.2:6443", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let variables = [("https_proxy", "proxy:3128"), ("NO_PROXY", no_proxy)];
            let expected = (!is_direct).then_some("http://proxy:3128/");
            let found = chosen(server, None, &variables);
            assert_eq!(found.as_deref(), expected, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfig_comes_first_and_each_scheme_has_its_variable() {
        let variables = [("HTTPS_PROXY", "http://a"), ("NO_PROXY", "*")];
        let given = chosen("https://127.0.0.1", Some("socks5://b:1080"), &variables);
        assert_eq!(given.as_deref(), Some("socks5://b:1080/"));
        assert_eq!(chosen("http://api.test", None, &variables[..1]), None);
    }
}
