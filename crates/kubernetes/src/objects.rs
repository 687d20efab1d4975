//! The objects that the server makes. A disk's claim, its Secret and its Pod all have one name.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::ResourceExt;
use pols_driver::DiskSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Settings,
    protocol::{self, Plan},
};

pub const SERVER_LABEL: &str = "pols/server";
/// On a Pod that runs a sandbox. Its value is the id.
pub const SANDBOX_LABEL: &str = "pols/sandbox";
const CONTENT: &str = "pols/content";
const MIB: u64 = 1 << 20;
/// For the runtime, the gateway and the page cache of a copy.
const AGENT_MEMORY_BYTES: u64 = 512 * MIB;
/// Longer than a sandbox is given to shut down.
const GRACE_SECONDS: u32 = 60;

/// What a claim holds. It is kept in an annotation, so this type may only grow.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// A disk that its first boot is to make.
    Blank(DiskSpec),
    /// A copy that is not whole yet.
    Unfinished(DiskSpec),
    Disk(DiskSpec),
    Volume {
        size_bytes: u64,
    },
}

impl Content {
    pub fn of(claim: &PersistentVolumeClaim) -> Result<Self> {
        let content = claim.annotations().get(CONTENT).and_then(|json| serde_json::from_str(json).ok());
        content.with_context(|| format!("the claim {} has lost its {CONTENT} annotation", claim.name_any()))
    }

    pub fn as_patch(&self) -> Result<Value> {
        Ok(json!({ "metadata": { "annotations": { CONTENT: serde_json::to_string(self)? } } }))
    }

    /// For a claim whose disk grows to this.
    pub fn as_growth_patch(&self) -> Result<Value> {
        let mut patch = self.as_patch()?;
        patch["spec"] = json!({ "resources": self.resources() });
        Ok(patch)
    }

    /// `None` unless it is a sandbox's disk, and smaller than that.
    pub fn grown_to(&self, disk_bytes: u64) -> Option<Self> {
        let grown =
            |disk: &DiskSpec| (disk.disk_bytes < disk_bytes).then(|| DiskSpec { disk_bytes, ..disk.clone() });
        match self {
            Self::Blank(disk) => grown(disk).map(Self::Blank),
            Self::Disk(disk) => grown(disk).map(Self::Disk),
            Self::Unfinished(_) | Self::Volume { .. } => None,
        }
    }

    fn resources(&self) -> Value {
        json!({ "requests": { "storage": format!("{}Mi", self.claim_bytes().div_ceil(MIB)) } })
    }

    /// A disk also needs the runtime's reserve, and room for what changes while it is copied.
    fn claim_bytes(&self) -> u64 {
        match self {
            Self::Blank(disk) | Self::Unfinished(disk) | Self::Disk(disk) => {
                disk.disk_bytes / 10 * 11 + 2048 * MIB
            }
            Self::Volume { size_bytes } => size_bytes / 10 * 11 + 64 * MIB,
        }
    }
}

pub fn name_of(id: &str) -> String {
    format!("pols-{id}")
}

pub struct Blueprints {
    pub settings: Settings,
    pub server: String,
}

impl Blueprints {
    fn metadata(&self, name: &str) -> Value {
        let labels = json!({ "app.kubernetes.io/name": "pols-sandbox", "app.kubernetes.io/managed-by": "pols", SERVER_LABEL: self.server });
        json!({ "name": name, "labels": labels })
    }

    /// What belongs to a claim goes when the claim does.
    fn metadata_beneath(&self, claim: &PersistentVolumeClaim) -> Value {
        let mut metadata = self.metadata(&claim.name_any());
        metadata["ownerReferences"] = json!([{ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": claim.name_any(), "uid": claim.uid() }]);
        metadata
    }

    pub fn claim(
        &self,
        name: &str,
        content: &Content,
        clone_of: Option<&PersistentVolumeClaim>,
    ) -> Result<PersistentVolumeClaim> {
        let mut claim = content.as_patch()?;
        claim["metadata"]["name"] = name.into();
        claim["metadata"]["labels"] = self.metadata(name)["labels"].take();
        claim["spec"] = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": self.settings.storage_class,
            "resources": content.resources(),
            "dataSource": clone_of.map(|source| json!({ "kind": "PersistentVolumeClaim", "name": source.name_any() })),
        });
        Ok(serde_json::from_value(claim)?)
    }

    pub fn secret(&self, claim: &PersistentVolumeClaim, identity: &str) -> Result<Secret> {
        let content = json!({ protocol::IDENTITY_FILE: identity });
        Ok(serde_json::from_value(
            json!({ "metadata": self.metadata_beneath(claim), "immutable": true, "stringData": content }),
        )?)
    }

    pub fn pod(&self, id: &str, claim: &PersistentVolumeClaim, plan: &Plan) -> Result<Pod> {
        let (settings, name) = (&self.settings, claim.name_any());
        let of_claim = |name: &str| json!({ "persistentVolumeClaim": { "claimName": name } });
        let mut folders = vec![
            (protocol::DISK_FOLDER.to_owned(), of_claim(&name)),
            (
                protocol::IDENTITY_FOLDER.to_owned(),
                json!({ "secret": { "secretName": name, "defaultMode": 0o400 } }),
            ),
            (
                protocol::NODE_FOLDER.to_owned(),
                json!({ "hostPath": { "path": protocol::NODE_FOLDER, "type": "DirectoryOrCreate" } }),
            ),
        ];
        let (mut metadata, mut cpus, mut memory_bytes) = (self.metadata_beneath(claim), 0, 0);
        if let Some(boot) = &plan.boot {
            metadata["labels"][SANDBOX_LABEL] = id.into();
            (cpus, memory_bytes) = (u64::from(boot.limits.cpus), boot.limits.memory_bytes);
            let volumes = boot.volumes.iter().map(|(mount, _)| mount.volume.as_str());
            folders.extend(
                volumes.map(|id| (format!("{}/{id}", protocol::VOLUMES_FOLDER), of_claim(&name_of(id)))),
            );
        }
        let (mounts, volumes): (Vec<_>, Vec<_>) = folders
            .into_iter()
            .enumerate()
            .map(|(index, (path, mut volume))| {
                volume["name"] = format!("folder-{index}").into();
                (json!({ "name": volume["name"], "mountPath": path }), volume)
            })
            .unzip();
        let reserved = |amount: u64| amount * settings.reserved_percent / 100;
        let container = json!({
            "name": "sandbox",
            "image": settings.image,
            "args": ["pod"],
            // Kubernetes would expand `$(NAME)` in a volume's path.
            "env": [{ "name": protocol::PLAN_VARIABLE, "value": serde_json::to_string(plan)?.replace('$', "$$") }],
            "ports": [{ "name": "agent", "containerPort": protocol::PORT }],
            "securityContext": { "privileged": true },
            // The sandbox's own cgroup, within the Pod's, holds it to its CPUs.
            "resources": {
                "requests": {
                    "cpu": format!("{}m", reserved(cpus * 1000).max(50)),
                    "memory": format!("{}Mi", reserved(memory_bytes / MIB).max(64)),
                },
                "limits": { "memory": format!("{}Mi", (memory_bytes + AGENT_MEMORY_BYTES) / MIB) },
            },
            "volumeMounts": mounts,
            "terminationMessagePath": protocol::EXIT_FILE,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let tolerations: Vec<_> =
            settings.tolerations.iter().map(|key| json!({ "key": key, "operator": "Exists" })).collect();
        let spec = json!({
            "containers": [container],
            "volumes": volumes,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // The node's resolver, so that no sandbox can look the cluster's services up.
            "dnsPolicy": "Default",
            "runtimeClassName": settings.runtime_class,
            "nodeSelector": settings.node_selector,
            "tolerations": tolerations,
            "imagePullSecrets": settings.pull_secret.as_ref().map(|name| json!([{ "name": name }])),
        });
        Ok(serde_json::from_value(json!({ "metadata": metadata, "spec": spec }))?)
    }
}
