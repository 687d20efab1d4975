use pols_api::{
    ChooseRuntime, Member, QuotaStatus, Role, RuntimeKind, Runtimes, ServerStatus, SetRole, UserId,
};

use crate::{Client, Result};

impl Client {
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.all(&["members"], &()).await
    }

    pub async fn set_role(&self, user: &UserId, role: Role) -> Result<()> {
        self.patch(&["members", user.as_str()])?.body(&SetRole { role }).no_content().await
    }

    /// Their logins, keys and links end. Their sandboxes stay.
    pub async fn remove_member(&self, user: &UserId) -> Result<()> {
        self.delete(&["members", user.as_str()])?.no_content().await
    }

    pub async fn quota(&self) -> Result<QuotaStatus> {
        self.get(&["quota"])?.json().await
    }

    /// For the operator.
    pub async fn server_status(&self) -> Result<ServerStatus> {
        self.get(&["server"])?.json().await
    }

    pub async fn runtimes(&self) -> Result<Runtimes> {
        self.get(&["runtimes"])?.json().await
    }

    /// For the operator.
    pub async fn choose_runtime(&self, runtime: RuntimeKind) -> Result<Runtimes> {
        self.put(&["runtime"])?.body(&ChooseRuntime { runtime }).json().await
    }
}
