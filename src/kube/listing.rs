//! Reading a cluster once, for the commands that only look.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use foldhash::HashSet;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Resource, core::Request};
use serde_json::Value;

use super::{ApiError, Connection};
use crate::model::json::text;
use crate::model::{Defaults, Features, Kind, KindApi, Membership, Related, api_struct};

pub(super) const PAGE_SIZE: u32 = 500;
pub(super) const PAGE_DEADLINE: Duration = Duration::from_secs(90);

pub(super) fn resource(api: &KindApi) -> ApiResource {
    let version = GroupVersionKind::gvk(api.group, api.version, api.kind);
    ApiResource::from_gvk_with_plural(&version, api.plural)
}

/// Finished pods take no room, and a cluster may keep very many. But one that has succeeded still
/// counts towards its gang.
pub(super) fn field_selector(api: &KindApi, with_succeeded: bool) -> Option<String> {
    let selector = match with_succeeded {
        true => "status.phase!=Failed",
        false => "status.phase!=Succeeded,status.phase!=Failed",
    };
    (api.kind == "Pod").then(|| selector.to_owned())
}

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
    connection: &Connection,
    features: Features,
    related: &[&Related],
    mut take: impl FnMut(Value),
) -> anyhow::Result<Vec<KindApi>> {
    let (client, mut forbidden) = (&connection.client(), Vec::new());
    let kinds = Kind::ALL.iter().filter(|kind| kind.exists_under(features));
    let unfinished = |api: &KindApi| ListParams {
        field_selector: field_selector(api, false),
        ..ListParams::default()
    };
    let apis = kinds.map(|kind| kind.api()).chain(Defaults::KINDS);
    let whole = apis.map(|api| (api, unfinished(&api)));
    let selected = related.iter().map(|kind| {
        let params = ListParams {
            field_selector: kind.field_selector.map(str::to_owned),
            label_selector: kind.label_selector.map(str::to_owned),
            ..ListParams::default()
        };
        (kind.api, params)
    });
    let (mut with_gangs, mut named_kinds) = (BTreeSet::new(), BTreeSet::new());
    for (api, params) in whole.chain(selected) {
        let mut take = |object: Value| {
            if api.kind == "Pod"
                && text(&object, "/spec/nodeName").is_empty()
                && Membership::is_claimed_by(&object)
            {
                with_gangs.insert(text(&object, "/metadata/namespace").to_owned());
                named_kinds.extend(Membership::kinds_named_by(&object));
            }
            take(object)
        };
        let Err(error) = list(client, &api, params, &mut take).await else {
            continue;
        };
        let cause = error.downcast_ref::<ApiError>();
        let has_code = |code| cause.is_some_and(|it| it.is(code));
        if has_code(403) && !matches!(api.kind, "Node" | "Pod") {
            // Few clusters have a kind of group, and a role refuses it whether it exists or not.
            let kind = Kind::named(api.name).filter(|it| Kind::OF_GROUPS.contains(it));
            // A job whose runtime or queue is missing says so itself.
            let is_for_jobs = Related::FOR_JOBS.iter().any(|it| it.api.name == api.name);
            let is_missed = !is_for_jobs && kind.is_none_or(|it| named_kinds.contains(&it));
            forbidden.extend(is_missed.then_some(api));
        } else if !has_code(404) || api.group.is_empty() {
            return Err(error.context(format!("cannot list {}", api.plural)));
        }
    }
    for namespace in with_gangs {
        let fields = format!("status.phase=Succeeded,metadata.namespace={namespace}");
        let params = ListParams::default().fields(&fields);
        (list(client, &Kind::Pod.api(), params, &mut take).await).context("cannot list pods")?;
    }
    Ok(forbidden)
}

async fn list(
    client: &kube::Client,
    api: &KindApi,
    whole: ListParams,
    take: &mut impl FnMut(Value),
) -> anyhow::Result<()> {
    let resource = resource(api);
    let collection = Request::new(DynamicObject::url_path(&resource, None));
    let (mut params, mut taken) = (whole.clone().limit(PAGE_SIZE), HashSet::default());
    loop {
        let reply = tokio::time::timeout(PAGE_DEADLINE, client.request(collection.list(&params)?));
        let reply = reply.await.context("the API server did not answer")?;
        let page: Page = match reply.map_err(ApiError::from) {
            // The continue token has expired.
            Err(error) if error.is(410) && params.continue_token.is_some() => {
                params = whole.clone();
                continue;
            }
            reply => reply?,
        };
        for mut item in page.items {
            let name = ["/metadata/namespace", "/metadata/name"].map(|at| text(&item, at));
            if !taken.insert(name.join("/")) {
                continue;
            }
            let Value::Object(fields) = &mut item else {
                bail!("the reply is not a list of objects");
            };
            fields.insert("apiVersion".to_owned(), resource.api_version.clone().into());
            fields.insert("kind".to_owned(), api.kind.into());
            take(item);
        }
        if page.metadata.continue_.is_empty() {
            return Ok(());
        }
        params = params.continue_token(&page.metadata.continue_);
    }
}
