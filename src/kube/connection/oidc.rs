//! The kubeconfig's `oidc` auth-provider. kube's ignores the issuer's authority, needs a client
//! secret, and forgets a replaced refresh token, which would log kubectl out.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Request, Uri, header};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::login::inline_or_file;
use super::proxy;
use super::transport::Endpoint;
use crate::changes::Changes;

/// An ID token is replaced this long before it expires, as in client-go.
const EARLY: Duration = Duration::from_secs(10);
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

type Provider = HashMap<String, String>;

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

#[derive(Deserialize)]
struct Claims {
    exp: f64,
}

/// The ID token, refreshed if need be, and when to come again. New tokens go into `provider`.
pub async fn id_token(
    provider: &mut Provider,
    kubeconfigs: &[PathBuf],
    changes: &mut Changes,
) -> anyhow::Result<(String, Option<Timestamp>)> {
    let is_good = |token: &&String| {
        let is_fresh = due(token).is_none_or(|due| Timestamp::now() < due);
        is_fresh || !provider.contains_key(REFRESH_TOKEN)
    };
    if let Some(token) = provider.get(ID_TOKEN).filter(is_good) {
        let due = due(token).filter(|_| provider.contains_key(REFRESH_TOKEN));
        return Ok((token.clone(), due));
    }
    let tokens = (refresh(provider).await).context("cannot refresh the OIDC token")?;
    let old_id = provider.insert(ID_TOKEN.to_owned(), tokens.id_token.clone());
    if let Some(new) = tokens.refresh_token.filter(|token| !token.is_empty())
        && let Some(old) = provider.insert(REFRESH_TOKEN.to_owned(), new.clone())
        && old != new
    {
        let mut edits = vec![[REFRESH_TOKEN, &old, &new]];
        edits.extend(
            old_id
                .as_deref()
                .map(|old| [ID_TOKEN, old, &tokens.id_token]),
        );
        for file in kubeconfigs.iter().filter(|file| file.is_file()) {
            if let Err(error) = replace_in(file, &edits) {
                tracing::warn!(?file, %error, "cannot save the new OIDC refresh token");
            }
        }
        // Reading this write back as a change would lead to the next refresh.
        *changes = Changes::from_now(kubeconfigs.to_vec());
    }
    let due = due(&tokens.id_token);
    Ok((tokens.id_token, due))
}

fn due(token: &str) -> Option<Timestamp> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    let Claims { exp } = serde_json::from_slice(&payload.ok()?).ok()?;
    let expiry = Timestamp::from_second(exp as i64).ok()?;
    expiry.checked_sub(EARLY).ok()
}

async fn refresh(provider: &Provider) -> anyhow::Result<Tokens> {
    let field = |name: &str| {
        let value = provider.get(name).map(String::as_str);
        value.with_context(|| format!("the kubeconfig has no {name}"))
    };
    let issuer = field("idp-issuer-url")?.trim_end_matches('/');
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let Discovery { token_endpoint } = ask(provider, discovery.body(Vec::new())?, None).await?;

    let client = field("client-id")?;
    let secret = field("client-secret").ok();
    let mut form = vec![
        ("grant_type", "refresh_token"),
        ("refresh_token", field(REFRESH_TOKEN)?),
    ];
    let post = |form: &[(&str, &str)]| {
        let mut body = form_urlencoded::Serializer::new(String::new());
        Request::post(&token_endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(body.extend_pairs(form).finish().into_bytes())
    };
    // Issuers differ in whether they take the client in a header or in the form.
    if let Some(secret) = secret
        && let Ok(tokens) = ask(provider, post(&form)?, Some([client, secret])).await
    {
        return Ok(tokens);
    }
    form.push(("client_id", client));
    form.extend(secret.map(|secret| ("client_secret", secret)));
    ask(provider, post(&form)?, None).await
}

async fn ask<T: DeserializeOwned>(
    provider: &Provider,
    request: Request<Vec<u8>>,
    login: Option<[&str; 2]>,
) -> anyhow::Result<T> {
    let url = request.uri().clone();
    let mut origin = url.clone().into_parts();
    origin.path_and_query = Some(http::uri::PathAndQuery::from_static("/"));
    let authority = inline_or_file(
        provider.get("idp-certificate-authority-data"),
        provider.get("idp-certificate-authority"),
    )?;
    let mut endpoint = Endpoint::new(Uri::from_parts(origin)?, authority.as_deref())?;
    endpoint.proxy = proxy::choose(&url, None)?;
    if let Some(login) = login {
        let [client, secret] =
            login.map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
        let user = &mut endpoint.config.auth_info;
        (user.username, user.password) = (Some(client), Some(secret.into()));
    }
    let reply = endpoint.transport()?.fetch(request).await;
    let reply = reply.with_context(|| format!("cannot ask {url}"))?;
    let status = reply.status();
    ensure!(status.is_success(), "{url} answered {status}");
    (serde_json::from_slice(reply.body()).ok())
        .with_context(|| format!("{url} did not answer as an OIDC issuer"))
}

/// Each edit is a field, its old value and its new one. Comments and layout stay, and the file is
/// replaced in one step, so a crash loses nothing.
fn replace_in(file: &Path, edits: &[[&str; 3]]) -> std::io::Result<()> {
    let file = file.canonicalize()?;
    let text = std::fs::read_to_string(&file)?;
    let mut changed = text.clone();
    for [field, old, new] in edits {
        let change = |line: &str| match line.split_once(field) {
            Some((before, after)) => format!("{before}{field}{}", after.replacen(old, new, 1)),
            None => line.to_owned(),
        };
        changed = changed.split_inclusive('\n').map(change).collect();
    }
    if changed != text {
        let mut next = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        next.write_all(changed.as_bytes())?;
        (next.as_file()).set_permissions(file.metadata()?.permissions())?;
        next.persist(&file)?;
    }
    Ok(())
}
