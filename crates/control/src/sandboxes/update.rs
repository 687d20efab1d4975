//! Changing a sandbox in place. All of a request is stored, or none of it.

use pols_api::{
    DesiredState, NextOperation, Resources, Sandbox, SecretKind, Status, UpdateSandbox, labels_in_words,
    text::{duration_in_words, quoted, shortened, size_in_words},
};
use pols_store as store;
use pols_store::{
    Transaction,
    sandboxes::{SandboxRow, Variables},
};

use crate::{
    Actor, Error, Result,
    admission::{Claim, check_quota, check_volumes_are_free},
    authz::operations::Operation,
    checks::{check_unchanged, name_taken, undeleted},
    sandboxes::lifecycle::Sandboxes,
    storage::volumes,
    validate,
    vault::attach::{attach_secrets, both_variable_and_entry},
};

const DETAIL_CHARS: usize = 2000;

impl Sandboxes {
    /// `seen` is what a form was filled in from: the name, size, timers and screen that it shows.
    pub async fn update_sandbox(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: UpdateSandbox,
        seen: Option<&UpdateSandbox>,
    ) -> Result<Sandbox> {
        let before = self.authz.find_for(actor, sandbox).await?;
        let actor = &judged_by_effect(actor, &before, &request);
        if changes_variables(&request) {
            self.authz.check_hold(actor, Operation::SetVariables.refused_by(), &before)?;
        }
        let (permit, _) = self.authz.permit_on(actor, Operation::UpdateSandbox, before.id.as_str()).await?;
        self.check_machine_can_follow(&before, &request).await?;

        let mut tx = self.store.begin().await?;
        let before = undeleted(&mut tx, &before.id).await?;
        if let Some(seen) = seen {
            check_unchanged(Some(seen), &settings_like(seen, &before), in_words)?;
        }
        let mut sandbox = with_settings(before.clone(), &request)?;
        if sandbox.name != before.name
            && store::sandboxes::find(&mut tx, &actor.org, &sandbox.name).await?.is_some()
        {
            return Err(name_taken("sandbox", &sandbox.name));
        }
        store::sandboxes::set_settings(&mut tx, &sandbox).await?;
        if sandbox.labels != before.labels {
            store::sandboxes::set_labels(&mut tx, &sandbox.id, &sandbox.labels).await?;
        }
        if changes_variables(&request) {
            self.change_variables(&mut tx, actor, &sandbox, &request).await?;
        }
        change_volumes(&mut tx, actor, &sandbox, &request).await?;

        sandbox = store::sandboxes::get(&mut tx, &sandbox.id).await?;
        if sandbox.status != Status::Stopped {
            let booted = before.booted.clone().unwrap_or_else(|| before.next_boot());
            store::sandboxes::set_booted(&mut tx, &mut sandbox, booted).await?;
        }
        self.check_room(&mut tx, &before, &sandbox, &request).await?;
        // A new idle limit counts from now, or it could stop the sandbox as it is set.
        if let Some(handle) = self
            .supervisor
            .handle(&sandbox.id)
            .filter(|handle| handle.last_activity().is_some() || handle.is_paused())
            && request.idle_pause_seconds.or(request.idle_stop_seconds).is_some()
        {
            handle.note_activity(&format!("A change of settings, by {}", actor.label()));
        }
        permit.commit(tx, &in_words(&request)).await?;
        Ok(self.shown(store::sandboxes::get(&mut self.store.read(), &sandbox.id).await?))
    }

    /// Their values are never shown.
    pub async fn variable_names(&self, actor: &Actor, sandbox: &str) -> Result<Vec<String>> {
        let sandbox = self.authz.find_for(actor, sandbox).await?;
        Operation::SetVariables.check(actor, Some(&sandbox.owner_id))?;
        Ok(sandbox.variables(&self.store)?.into_keys().collect())
    }

    /// Asks the guest and the driver, which a transaction must not wait for.
    async fn check_machine_can_follow(&self, sandbox: &SandboxRow, request: &UpdateSandbox) -> Result<()> {
        let needs_guest =
            request.screen.is_some() || request.idle_pause_seconds.is_some_and(|seconds| seconds > 0);
        if let Some(handle) =
            self.supervisor.running(sandbox).ok().filter(|handle| needs_guest && !handle.is_paused())
        {
            handle.require_current_guest().await?;
        }
        let (present, wanted) = (sandbox.resources, resources_of(sandbox, request)?);
        let driver = || self.supervisor.drivers.of(sandbox.runtime);
        if wanted.disk_bytes > present.disk_bytes && sandbox.disk_made {
            let growth = driver()?.check_growth(&sandbox.id, wanted.disk_bytes).await;
            growth.map_err(|error| {
                Error::conflict(format!(
                    "Its disk cannot grow: {error}. Save it as a template, and start a larger one from that."
                ))
            })?;
        }
        if wanted.memory_bytes < present.memory_bytes
            && let Some(usage) = driver()?.usage_of(&sandbox.id).await?
            && usage.memory_bytes >= wanted.memory_bytes
        {
            return Err(Error::conflict(format!(
                "{} uses {} of memory, which does not fit in {}. Give it more, end some of its processes, or stop it first.",
                sandbox.name,
                size_in_words(usage.memory_bytes),
                size_in_words(wanted.memory_bytes)
            )));
        }
        Ok(())
    }

    async fn change_variables(
        &self,
        tx: &mut Transaction,
        actor: &Actor,
        sandbox: &SandboxRow,
        request: &UpdateSandbox,
    ) -> Result<()> {
        let mut variables: Variables = sandbox.variables(&self.store)?;
        for name in &request.remove_env {
            variables.remove(name).ok_or_else(|| lacks(sandbox, "variable", name))?;
        }
        variables.extend(request.env.clone());
        validate::env(&variables)?;
        if !(request.env.is_empty() && request.remove_env.is_empty()) {
            store::sandboxes::set_variables(tx, &sandbox.id, &variables).await?;
        }
        for name in &request.remove_secrets {
            if !store::vault::detach(tx, &sandbox.id, name).await? {
                return Err(lacks(sandbox, "vault entry", name));
            }
        }
        let withheld = async |tx: &mut Transaction| {
            let held = store::sandboxes::get(tx, &sandbox.id).await?.secret_names;
            let attached = store::vault::attached_to(tx, &sandbox.id).await?;
            Ok::<Vec<String>, Error>(
                attached.into_iter().map(|entry| entry.name).filter(|name| !held.contains(name)).collect(),
            )
        };
        let withheld_before = withheld(tx).await?;
        attach_secrets(&self.store, tx, actor, sandbox, (&[], &request.secrets), &variables).await?;
        if let Some(name) = withheld(tx).await?.iter().find(|name| !withheld_before.contains(name)) {
            return Err(Error::forbidden(format!(
                "{} owns this sandbox, and may not use the vault entry {name}. Allow them first.",
                sandbox.owner_name
            )));
        }
        let entries = store::vault::attached_to(tx, &sandbox.id).await?;
        let hidden = entries
            .iter()
            .find(|entry| entry.kind != SecretKind::File && request.env.contains_key(&entry.name));
        hidden.map_or(Ok(()), |entry| Err(both_variable_and_entry(&entry.name)))
    }

    async fn check_room(
        &self,
        tx: &mut Transaction,
        before: &SandboxRow,
        after: &SandboxRow,
        request: &UpdateSandbox,
    ) -> Result<()> {
        let (prices, is_up) = (&self.supervisor.prices, after.desired_state != DesiredState::Stopped);
        if after.resources.disk_bytes > before.resources.disk_bytes {
            check_quota(tx, &after.org_id, prices, Claim::Disk).await?;
        }
        if is_up && after.resources.memory_bytes > before.resources.memory_bytes {
            check_quota(tx, &after.org_id, prices, Claim::Memory).await?;
        }
        // A reboot from inside would mount them without any request.
        if is_up && !request.volumes.is_empty() {
            check_volumes_are_free(tx, &self.supervisor.drivers, after).await?;
        }
        Ok(())
    }
}

fn changes_variables(request: &UpdateSandbox) -> bool {
    !(request.env.is_empty()
        && request.remove_env.is_empty()
        && request.secrets.is_empty()
        && request.remove_secrets.is_empty())
}

/// A misspelt name must not pass for a removal.
fn lacks(sandbox: &SandboxRow, what: &str, name: &str) -> Error {
    Error::not_found(format!(
        "{} has no {what} {}, so nothing was changed. Check the name.",
        sandbox.name,
        quoted(name)
    ))
    .next_on(NextOperation::GetSandbox, &sandbox.name)
}

fn resources_of(sandbox: &SandboxRow, request: &UpdateSandbox) -> Result<Resources> {
    let present = sandbox.resources;
    let named = request.size.map_or(present, |size| size.resources());
    let base = Resources { disk_bytes: named.disk_bytes.max(present.disk_bytes), ..named };
    let wanted = validate::resources(base, request.cpus, request.memory_bytes, request.disk_bytes)?;
    if wanted.disk_bytes < present.disk_bytes {
        return Err(Error::invalid(format!(
            "The disk of {} has {}, and a disk cannot shrink. Copy its files to a smaller sandbox instead.",
            sandbox.name,
            size_in_words(present.disk_bytes)
        )));
    }
    Ok(wanted)
}

fn with_settings(mut sandbox: SandboxRow, request: &UpdateSandbox) -> Result<SandboxRow> {
    sandbox.resources = resources_of(&sandbox, request)?;
    if let Some(name) = &request.name {
        validate::name(name)?;
        sandbox.name.clone_from(name);
    }
    sandbox.labels = validate::changed_labels(&sandbox.labels, &request.remove_labels, &request.labels)?;
    for (field, asked, stored) in [
        ("idle_pause_seconds", request.idle_pause_seconds, &mut sandbox.idle_pause_seconds),
        ("idle_stop_seconds", request.idle_stop_seconds, &mut sandbox.idle_stop_seconds),
        ("max_life_seconds", request.max_life_seconds, &mut sandbox.max_life_seconds),
    ] {
        *stored = validate::timer(field, asked.or(stored.map(u64::from)))?;
    }
    sandbox.screen = validate::screen(request.screen.unwrap_or(sandbox.screen))?;
    sandbox.automatic_checkpoints = request.automatic_checkpoints.unwrap_or(sandbox.automatic_checkpoints);
    Ok(sandbox)
}

async fn change_volumes(
    tx: &mut Transaction,
    actor: &Actor,
    sandbox: &SandboxRow,
    request: &UpdateSandbox,
) -> Result<()> {
    if request.volumes.is_empty() && request.remove_volumes.is_empty() {
        return Ok(());
    }
    volumes::check_paths(&request.volumes, sandbox.no_root)?;
    let mut kept = sandbox.mounts.clone();
    for name in &request.remove_volumes {
        let place = kept.iter().position(|mount| mount.name == *name || mount.id.as_str() == name);
        kept.remove(place.ok_or_else(|| lacks(sandbox, "volume", name))?);
    }
    volumes::attach(tx, actor, sandbox, &kept, &request.volumes).await
}

/// The sandbox's own values of those settings that `like` has. A timer that is off is zero.
fn settings_like(like: &UpdateSandbox, sandbox: &SandboxRow) -> UpdateSandbox {
    let timer = |like: Option<u64>, stored: Option<u32>| like.map(|_| stored.unwrap_or(0).into());
    UpdateSandbox {
        name: like.name.as_ref().map(|_| sandbox.name.clone()),
        cpus: like.cpus.map(|_| sandbox.resources.cpus),
        memory_bytes: like.memory_bytes.map(|_| sandbox.resources.memory_bytes),
        disk_bytes: like.disk_bytes.map(|_| sandbox.resources.disk_bytes),
        idle_pause_seconds: timer(like.idle_pause_seconds, sandbox.idle_pause_seconds),
        idle_stop_seconds: timer(like.idle_stop_seconds, sandbox.idle_stop_seconds),
        max_life_seconds: timer(like.max_life_seconds, sandbox.max_life_seconds),
        screen: like.screen.map(|_| sandbox.screen),
        automatic_checkpoints: like.automatic_checkpoints.map(|_| sandbox.automatic_checkpoints),
        ..UpdateSandbox::default()
    }
}

/// For the timeline and for whoever must approve it. It names variables, and never gives their values.
fn in_words(request: &UpdateSandbox) -> String {
    let timer = |seconds: u64| match seconds {
        0 => "off".to_owned(),
        seconds => duration_in_words(seconds.try_into().unwrap_or(u32::MAX)),
    };
    let list = |names: Vec<String>| Some(names.join(" ")).filter(|names| !names.is_empty());
    let volumes = request.volumes.iter().map(|at| format!("{}:{}", at.volume, at.path));
    let parts = [
        ("name", request.name.clone()),
        ("labels", Some(labels_in_words(&request.labels)).filter(|labels| !labels.is_empty())),
        ("remove labels", list(request.remove_labels.clone())),
        ("size", request.size.map(|size| size.to_string())),
        ("CPUs", request.cpus.map(|cpus| cpus.to_string())),
        ("memory", request.memory_bytes.map(size_in_words)),
        ("disk", request.disk_bytes.map(size_in_words)),
        ("variables", list(request.env.keys().cloned().collect())),
        ("remove variables", list(request.remove_env.clone())),
        ("secrets", list(request.secrets.clone())),
        ("remove secrets", list(request.remove_secrets.clone())),
        ("volumes", list(volumes.collect())),
        ("remove volumes", list(request.remove_volumes.clone())),
        ("idle pause", request.idle_pause_seconds.map(timer)),
        ("idle stop", request.idle_stop_seconds.map(timer)),
        ("maximum life", request.max_life_seconds.map(timer)),
        ("screen", request.screen.map(|screen| screen.to_string())),
        (
            "automatic checkpoints",
            request.automatic_checkpoints.map(|on| if on { "on" } else { "off" }.into()),
        ),
    ];
    let given: Vec<String> =
        parts.into_iter().filter_map(|(what, value)| Some(format!("{what} {}", value?))).collect();
    shortened(&given.join(", "), DETAIL_CHARS)
}

/// A limit that ends a sandbox sooner than before amounts to stopping it, or to deleting an ephemeral one. A
/// variable decides what its next command does. Turning automatic checkpoints off amounts to deleting them.
fn judged_by_effect(actor: &Actor, sandbox: &SandboxRow, request: &UpdateSandbox) -> Actor {
    let is_sooner = |asked: Option<u64>, stored: Option<u32>| {
        asked.is_some_and(|asked| asked > 0 && stored.is_none_or(|stored| asked < stored.into()))
    };
    let ends_sooner = is_sooner(request.idle_stop_seconds, sandbox.idle_stop_seconds)
        || is_sooner(request.max_life_seconds, sandbox.max_life_seconds);
    let (end, outcome) = if sandbox.ephemeral {
        (Operation::DeleteSandbox, "deleted")
    } else {
        (Operation::StopSandbox, "stopped")
    };
    let loses_undo = sandbox.automatic_checkpoints && request.automatic_checkpoints == Some(false);
    let effects = [
        (ends_sooner, end),
        (is_sooner(request.idle_pause_seconds, sandbox.idle_pause_seconds), Operation::PauseSandbox),
        (changes_variables(request), Operation::SetVariables),
        (loses_undo, Operation::DeleteCheckpoint),
    ];
    let outcome = if ends_sooner { format!(", after which it is {outcome}") } else { String::new() };
    actor
        .amounting_to(effects.into_iter().filter_map(|(applies, effect)| applies.then_some(effect)))
        .with_object(in_words(request) + &outcome)
}
