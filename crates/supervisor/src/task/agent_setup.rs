//! A sandbox's coding agent, as its guest is told of it.

use pols_api::SandboxId;
use pols_channel::proto::{AgentInput, AgentInputKind, AgentRepository, AgentSetup};
use pols_store as store;
use pols_store::{
    Db,
    agents::{
        AgentSpec, Repository,
        inputs::{Input, InputKind},
    },
};

use crate::Result;

pub(super) async fn agent_setup(db: &mut Db, sandbox: &SandboxId) -> Result<Option<AgentSetup>> {
    let Some(agent) = store::agents::find(db, sandbox).await? else { return Ok(None) };
    let AgentSpec { kind, folder, model, key_name, repository } = agent.spec;
    Ok(Some(AgentSetup {
        run: agent.run,
        agent: kind.to_string(),
        folder,
        model: model.unwrap_or_default(),
        key_variable: key_name.unwrap_or_default(),
        repository: repository.map(|Repository { url, origin, branch, token_name }| AgentRepository {
            url,
            origin,
            branch: branch.unwrap_or_default(),
            token_variable: token_name.unwrap_or_default(),
        }),
        is_prepared: agent.prepared,
        inputs: store::agents::inputs::list(db, sandbox).await?.into_iter().map(input).collect(),
    }))
}

fn input(Input { number, kind, text, question_id }: Input) -> AgentInput {
    let kind = match kind {
        InputKind::Prompt => AgentInputKind::Prompt,
        InputKind::Open => AgentInputKind::Open,
        InputKind::Stop => AgentInputKind::Stop,
    };
    AgentInput { number, kind: kind.into(), text, question: question_id.unwrap_or(0) }
}
