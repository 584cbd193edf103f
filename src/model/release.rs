//! What differs between releases of Kubernetes. No other file compares versions.

use std::fmt;
use std::str::FromStr;

macro_rules! features {
    ($($(#[$doc:meta])* $kind:ident $name:ident: $since:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $name,)*
        }

        /// Each feature, its name, and the minor release from which it is on by default.
        const TABLE: &[(Feature, Switch, &str, u32)] =
            &[$((Feature::$name, Switch::$kind, stringify!($name), $since),)*];
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Switch {
    /// One of kube-scheduler's feature gates, by its own name.
    Gate,
    /// Comes with the release.
    Rule,
}

const NEVER: u32 = u32::MAX;

features! {
    /// A volume that is attached counts against the node's limit, although no pod uses it.
    Rule AttachmentsCount: 32,
    Gate InPlacePodVerticalScaling: 33,
    /// An idle kube-scheduler does not wait out a rejected pod's backoff.
    Rule PopsFromBackoff: 33,
    Gate DRAPrioritizedList: 34,

    /// DynamicResources prefers nodes that give a request an earlier alternative.
    Rule AlternativesScored: 35,
    /// An incomplete or invalid pool is passed over, and no longer used or fatal.
    Rule BrokenPoolsSkipped: 35,
    /// A pod's status names its node while kube-scheduler prepares to bind it.
    Gate NominatedNodeNameForExpectation: 35,

    /// BalancedAllocation scores the change in balance, and not the balance.
    Rule BalanceChangeScored: 36,
    Rule ImageVolumesScored: 36,
    /// Portworx volumes count against their CSI driver's limit on any node.
    Rule PortworxMigrated: 36,
    Gate DRAConsumableCapacity: 36,
    Gate DRADeviceBindingConditions: 36,
    Gate DRADeviceTaints: 36,
    Gate DRAExtendedResource: 36,
    Gate DRAPartitionableDevices: 36,
    Gate InPlacePodLevelResourcesVerticalScaling: 36,
    Gate NodeDeclaredFeatures: 36,

    /// A resizing pod holds the largest of its totals, and not the sum of each container's largest.
    Rule ResizeByPodTotals: 37,
    /// An image volume raises ImageLocality's upper bound, as a container does.
    Rule ImageVolumesRaiseBound: 37,
    Rule NodeNameFirst: 37,
    /// A DeviceTaintRule without a selector taints no device, and not all.
    Rule TaintRulesNeedSelector: 37,
    Gate DRADeviceTaintRules: 37,
    Gate MaxUnavailableStatefulSet: 37,
    /// A pod's own requests get their defaults after a LimitRange has given its containers theirs.
    Gate PodLevelResourcesFixDefaulting: 37,
    Gate StorageCapacityScoring: 37,
    Gate VolumeLimitScaling: 37,

    /// A spread constraint with an empty selector counts every pod, and not none.
    Rule EmptySpreadSelectorCounts: 38,
    /// Preemption heeds a disruption budget with an empty selector.
    Rule EmptyBudgetSelectorCounts: 38,
    /// A request for all devices of a broken pool rules out the node, and not the attempt.
    Rule BrokenPoolFailsOnlyItsNode: 38,
    /// kube-scheduler may propose victims for their devices, if its gate DRAPreemption is on.
    Rule MayPreemptForDevices: 38,

    Gate StatefulSetRecreateStrategy: NEVER,
    Gate TaintTolerationComparisonOperators: NEVER,
}

/// A minor release of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(u32);

impl Release {
    pub const OLDEST: Self = Self(30);
    /// For when nothing tells of the cluster's.
    pub const ASSUMED: Self = Self(34);
    /// The first in which DynamicResources takes arguments.
    pub const WITH_DEVICE_ARGUMENTS: Self = Self(34);
    pub const NEWEST: Self = Self(38);
    /// Those on which the end-to-end tests have passed, as listed in docs/reference/versions.md.
    pub const TESTED: [Self; 3] = [Self(30), Self(34), Self(36)];

    pub fn is_supported(self) -> bool {
        self >= Self::OLDEST
    }

    /// Whether it is newer than the table, so that it may have rules that nodesift lacks.
    pub fn is_unknown(self) -> bool {
        self > Self::NEWEST
    }

    /// Whether it is newer than the types that k8s-openapi is built with.
    pub fn may_have_unknown_fields(self) -> bool {
        self > Self(37)
    }

    /// Those after [`Release::ASSUMED`].
    pub fn later() -> impl Iterator<Item = Self> {
        (Self::ASSUMED.0 + 1..=Self::NEWEST.0).map(Self)
    }
}

impl FromStr for Release {
    type Err = ();

    /// Takes what vendors add, as in `v1.34.1-eks-113cf36` or `1.34+`.
    fn from_str(text: &str) -> Result<Self, ()> {
        let rest = text.trim().trim_start_matches('v').strip_prefix("1.");
        let minor = rest.and_then(|rest| rest.split(['.', '+', '-']).next()?.parse().ok());
        minor.filter(|minor| *minor < NEVER).map(Self).ok_or(())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// What told of a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witness {
    Config,
    /// The API server, or a snapshot's record of it.
    Cluster,
    Kubelet,
    Nobody,
}

/// The rules that hold in one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    pub release: Release,
    pub witness: Witness,
    enabled: u64,
}

impl Default for Features {
    fn default() -> Self {
        Self::of(Release::ASSUMED, Witness::Nobody)
    }
}

impl Features {
    pub fn of(release: Release, witness: Witness) -> Self {
        let due = TABLE.iter().filter(|(.., since)| *since <= release.0);
        Self {
            release,
            witness,
            enabled: due.fold(0, |set, (feature, ..)| set | 1 << *feature as u32),
        }
    }

    /// By the API server's release, else the newest kubelet's.
    pub fn of_cluster(server: Option<Release>, kubelets: impl Iterator<Item = Release>) -> Self {
        let found = (server.map(|release| (release, Witness::Cluster)))
            .or_else(|| Some((kubelets.max()?, Witness::Kubelet)));
        found.map_or_else(Self::default, |(release, witness)| {
            Self::of(release, witness)
        })
    }

    #[inline]
    pub fn has(self, feature: Feature) -> bool {
        self.enabled >> feature as u32 & 1 == 1
    }

    pub fn with(mut self, feature: Feature, is_on: bool) -> Self {
        self.enabled = self.enabled & !(1 << feature as u32) | u64::from(is_on) << feature as u32;
        self
    }
}

/// Whose rules these are, and why.
impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (release, newest) = (self.release, Release::NEWEST);
        let why = match self.witness {
            Witness::Config => "as the config says",
            Witness::Cluster => "the cluster's version",
            Witness::Kubelet => "the newest kubelet's version",
            Witness::Nobody => "since nothing gives the cluster's version",
        };
        if release.is_unknown() {
            write!(
                f,
                "Kubernetes {newest}, the newest that nodesift knows, for {release}, {why}"
            )
        } else {
            write!(f, "Kubernetes {release}, {why}")
        }
    }
}

impl Feature {
    /// Those that a config may turn on or off, by name.
    pub fn gates() -> impl Iterator<Item = (&'static str, Self)> {
        let gates = TABLE.iter().filter(|(_, kind, ..)| *kind == Switch::Gate);
        gates.map(|(feature, _, name, _)| (*name, *feature))
    }
}
