//! A control plane, nodesift and kube-scheduler, wired together.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::api::Api;
use crate::control_plane::ControlPlane;
use crate::nodesift::{Nodesift, scheduler_config};
use crate::objects::merge;
use crate::proxy::Proxy;
use crate::scheduler::Scheduler;

/// Everything that schedules a pod through nodesift.
pub struct Stack {
    pub api: Api,
    pub scheduler: Scheduler,
    pub nodesift: Nodesift,
    proxy: Option<Proxy>,
    pub plane: ControlPlane,
}

impl Stack {
    /// The proxy that [`Setup::proxied`] asked for.
    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.proxy
            .as_ref()
            .expect("a stack that was set up as proxied")
    }
}

type Edit = Box<dyn FnOnce(&mut Value)>;

/// How to start a [`Stack`].
pub struct Setup {
    binary: PathBuf,
    config: Value,
    args: Vec<String>,
    scheduler_flags: Vec<String>,
    edits: Vec<Edit>,
    start_proxy: Option<fn(&ControlPlane) -> Proxy>,
}

impl Setup {
    /// `config` is nodesift's; kube-scheduler's comes from `nodesift scheduler-config`.
    pub fn new(binary: impl Into<PathBuf>, config: Value) -> Setup {
        Setup {
            binary: binary.into(),
            config,
            args: Vec::new(),
            scheduler_flags: Vec::new(),
            edits: Vec::new(),
            start_proxy: None,
        }
    }

    /// Adds arguments to `nodesift serve`.
    pub fn args(mut self, args: &[&str]) -> Setup {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    pub fn scheduler_flags(mut self, flags: &[&str]) -> Setup {
        self.scheduler_flags
            .extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// Changes the KubeSchedulerConfiguration before it is used.
    pub fn edit_scheduler(mut self, edit: impl FnOnce(&mut Value) + 'static) -> Setup {
        self.edits.push(Box::new(edit));
        self
    }

    /// Puts a [`Proxy`] between nodesift and the API server.
    pub fn proxied(self) -> Setup {
        Setup {
            start_proxy: Some(|plane| Proxy::start(&plane.api)),
            ..self
        }
    }

    /// The same with a proxy that sees nodesift's credentials.
    pub fn proxied_with_tls(self) -> Setup {
        Setup {
            start_proxy: Some(Proxy::with_tls),
            ..self
        }
    }

    pub fn start(self) -> Stack {
        self.start_on(ControlPlane::start())
    }

    /// Starts on a control plane that already holds objects. Both caches know those from the
    /// first decision on, whereas an object created later may reach one before the other.
    pub fn start_on(mut self, plane: ControlPlane) -> Stack {
        let proxy = self.start_proxy.map(|start| start(&plane));
        let kubeconfig = proxy
            .as_ref()
            .map_or(plane.kubeconfig(), |p| p.kubeconfig().into());
        self.args
            .push(format!("--kubeconfig={}", kubeconfig.display()));
        let nodesift = Nodesift::start(&self.binary, &self.config, &self.args);

        let mut config = scheduler_config(&self.binary, &self.config, nodesift.url());
        merge(
            &mut config,
            json!({"clientConnection": {"kubeconfig": plane.kubeconfig()}}),
        );
        for edit in self.edits {
            edit(&mut config);
        }
        let flags: Vec<_> = self.scheduler_flags.iter().map(String::as_str).collect();
        let scheduler = Scheduler::with_flags(&plane, config, &flags);
        Stack {
            api: plane.api.clone(),
            scheduler,
            nodesift,
            proxy,
            plane,
        }
    }
}
