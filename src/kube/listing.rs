//! Reading a cluster once, for the commands that only look.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::api::ListParams;
use serde_json::Value;

use super::api::ApiError;
use crate::model::{Defaults, Kind, KindApi, api_struct};

const PAGE_SIZE: u32 = 500;
const PAGE_DEADLINE: Duration = Duration::from_secs(90);

api_struct! {
    struct Page {
        metadata: PageMeta,
        items: Vec<Value>,
    }

    struct PageMeta {
        continue_: String,
    }
}

/// Hands `take` every object that bears on scheduling, with its `apiVersion` and `kind`.
/// Returns the kinds that the user may not list: without nodes or pods it fails.
pub async fn list_all(
    client: &kube::Client,
    mut take: impl FnMut(Value),
) -> anyhow::Result<Vec<KindApi>> {
    let mut forbidden = Vec::new();
    for api in Kind::ALL
        .iter()
        .map(|kind| kind.api())
        .chain(Defaults::KINDS)
    {
        let Err(error) = list(client, &api, &mut take).await else {
            continue;
        };
        let has_code = |code| {
            error
                .downcast_ref()
                .is_some_and(|one: &ApiError| one.is(code))
        };
        if has_code(403) && !matches!(api.kind, "Node" | "Pod") {
            forbidden.push(api);
        } else if !has_code(404) || api.group.is_empty() {
            return Err(error.context(format!("cannot list {}", api.plural)));
        }
    }
    Ok(forbidden)
}

async fn list(
    client: &kube::Client,
    api: &KindApi,
    take: &mut impl FnMut(Value),
) -> anyhow::Result<()> {
    let (root, api_version) = match api.group {
        "" => ("api", api.version.to_owned()),
        group => ("apis", format!("{group}/{}", api.version)),
    };
    let collection = kube::core::Request::new(format!("/{root}/{api_version}/{}", api.plural));
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let reply = tokio::time::timeout(PAGE_DEADLINE, client.request(collection.list(&params)?));
        let reply = reply.await.context("the API server did not answer")?;
        let page: Page = reply.map_err(ApiError::from)?;
        for mut item in page.items {
            let Value::Object(fields) = &mut item else {
                bail!("the reply is not a list of objects");
            };
            fields.insert("apiVersion".to_owned(), api_version.clone().into());
            fields.insert("kind".to_owned(), api.kind.into());
            take(item);
        }
        if page.metadata.continue_.is_empty() {
            return Ok(());
        }
        params = params.continue_token(&page.metadata.continue_);
    }
}
