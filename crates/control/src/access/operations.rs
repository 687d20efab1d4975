//! The table of operations. Authorization and the timeline follow from it and from nothing else.

/// How much harm an operation can do.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Class {
    Read,
    Write,
    /// As good as a shell.
    Execute,
    Destructive,
}

/// The part of the product that an operation touches. Keys and links open only those that they name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Account,
    /// For a person alone: a key could otherwise outlive its own end, or lift the policy that binds it.
    Credentials,
    Team,
    Vault,
    Images,
    Sandboxes,
    Storage,
    Stats,
    Commands,
    Files,
    /// SSH and forwarded ports.
    Tunnels,
    Terminals,
    Desktop,
    /// Making links and publishing ports.
    Sharing,
    /// Visiting what is published.
    Ports,
    Timeline,
    Recordings,
    /// Outgoing connections.
    Traffic,
    /// What every link holder may learn about the link's sandbox, and who else is there.
    Presence,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Who {
    /// Any role in the org.
    Viewer,
    Member,
    /// The member who owns the object, or an admin.
    Controller,
    Admin,
    Owner,
    Operator,
}

pub(super) struct Rule {
    pub name: &'static str,
    pub class: Class,
    pub scope: Scope,
    pub who: Who,
}

macro_rules! operations {
    ($($operation:ident $name:literal $class:ident $scope:ident $who:ident;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) enum Operation {
            $($operation,)*
        }

        impl Operation {
            pub(super) const ALL: &[Self] = &[$(Self::$operation),*];

            pub(super) fn rule(self) -> Rule {
                match self {
                    $(Self::$operation => Rule { name: $name, class: Class::$class, scope: Scope::$scope, who: Who::$who },)*
                }
            }
        }
    };
}

operations! {
    ReadIdentity     "account.read"            Read        Account     Viewer;
    EndOwnGrant      "account.log_out"         Write       Account     Viewer;
    ReadToolPolicy   "policy.read"             Read        Account     Viewer;
    ReadApprovals    "approval.read"           Read        Account     Viewer;
    ReportMcpClient  "mcp.report"              Read        Account     Viewer;
    ListMcpClients   "mcp.list"                Read        Stats       Viewer;
    AnswerApproval   "approval.answer"         Write       Credentials Viewer;
    SetKeyRules      "policy.set_for_key"      Write       Credentials Viewer;
    SetOrgRules      "policy.set_for_org"      Write       Credentials Admin;
    ReadWebhook      "webhook.read"            Read        Credentials Admin;
    SetWebhook       "webhook.set"             Write       Credentials Admin;
    SetRecording     "recording.configure"     Write       Credentials Admin;
    EraseRecordings  "recording.erase"         Destructive Credentials Admin;
    ListKeys         "key.list"                Read        Credentials Viewer;
    CreateKey        "key.create"              Write       Credentials Viewer;
    RevokeKey        "key.revoke"              Destructive Credentials Viewer;
    ReadOwnAccount   "account.inspect"         Read        Credentials Viewer;
    UpdateProfile    "account.update"          Write       Credentials Viewer;
    ChangePassword   "account.change_password" Write       Credentials Viewer;
    EnableTotp       "account.enable_totp"     Write       Credentials Viewer;
    DisableTotp      "account.disable_totp"    Destructive Credentials Viewer;
    RenewRecovery    "account.renew_recovery"  Write       Credentials Viewer;
    LinkSso          "account.link_sso"        Write       Credentials Viewer;
    UnlinkSso        "account.unlink_sso"      Destructive Credentials Viewer;
    EndLogin         "account.end_login"       Destructive Credentials Viewer;
    DeleteAccount    "account.delete"          Destructive Credentials Viewer;
    SwitchOrg        "account.switch_org"      Write       Credentials Viewer;
    LeaveOrg         "member.leave"            Destructive Credentials Viewer;
    ReadTeam         "member.list"             Read        Team        Viewer;
    SetRole          "member.set_role"         Destructive Team        Admin;
    RemoveMember     "member.remove"           Destructive Team        Admin;
    ListInvitations  "invitation.list"         Read        Credentials Admin;
    Invite           "invitation.create"       Write       Credentials Admin;
    RevokeInvitation "invitation.revoke"       Destructive Credentials Admin;
    SetOrgEgress     "org.set_egress"          Write       Credentials Admin;
    RenameOrg        "org.rename"              Destructive Team        Owner;
    DeleteOrg        "org.delete"              Destructive Credentials Owner;
    ReadServer       "server.read"             Read        Team        Operator;
    CreateOrg        "org.create"              Write       Team        Operator;
    SetQuota         "org.set_quota"           Destructive Team        Operator;
    IssueResetLink   "account.reset_link"      Write       Credentials Operator;
    DeleteAnyAccount "account.delete"          Destructive Credentials Operator;
    ConfigureSso     "server.configure_sso"    Write       Credentials Operator;
    RotateVaultKey   "vault.rotate_key"        Destructive Vault       Operator;
    ListSecrets      "vault.list"              Read        Vault       Viewer;
    UseSecret        "vault.use"               Write       Vault       Member;
    SetOwnSecret     "vault.set"               Write       Vault       Member;
    SetOrgSecret     "vault.set"               Write       Vault       Admin;
    DeleteOwnSecret  "vault.delete"            Destructive Vault       Member;
    DeleteOrgSecret  "vault.delete"            Destructive Vault       Admin;
    ReadImages       "image.read"              Read        Images      Viewer;
    BuildImage       "image.build"             Write       Images      Operator;
    ChooseImage      "image.choose"            Write       Images      Operator;
    RemoveImage      "image.remove"            Destructive Images      Operator;
    ReadRuntimes     "runtime.read"            Read        Images      Viewer;
    ChooseRuntime    "runtime.choose"          Write       Images      Operator;
    ReadSandbox      "sandbox.read"            Read        Sandboxes   Viewer;
    CreateSandbox    "sandbox.create"          Write       Sandboxes   Member;
    ForkSandbox      "sandbox.fork"            Execute     Sandboxes   Controller;
    UpdateSandbox    "sandbox.update"          Write       Sandboxes   Controller;
    SetEgress        "egress.set"              Write       Sandboxes   Controller;
    ReadConnections  "egress.connections"      Read        Traffic     Viewer;
    ResumeSandbox    "sandbox.resume"          Write       Sandboxes   Controller;
    StopSandbox      "sandbox.stop"            Destructive Sandboxes   Controller;
    DeleteSandbox    "sandbox.delete"          Destructive Sandboxes   Controller;
    ReadTemplates    "template.read"           Read        Storage     Viewer;
    SaveTemplate     "template.save"           Execute     Storage     Controller;
    ShareTemplate    "template.share"          Execute     Storage     Controller;
    UnshareTemplate  "template.unshare"        Destructive Storage     Controller;
    DeleteTemplate   "template.delete"         Destructive Storage     Controller;
    ReadVolumes      "volume.read"             Read        Storage     Viewer;
    CreateVolume     "volume.create"           Write       Storage     Member;
    AttachVolume     "volume.attach"           Write       Storage     Controller;
    DeleteVolume     "volume.delete"           Destructive Storage     Controller;
    ReadStats        "stats.read"              Read        Stats       Viewer;
    ReadUsage        "usage.read"              Read        Stats       Viewer;
    ReadQuota        "quota.read"              Read        Stats       Viewer;
    Exec             "command.run"             Execute     Commands    Controller;
    StartCommand     "command.start"           Execute     Commands    Controller;
    ReadCommands     "command.read"            Read        Commands    Controller;
    KillCommand      "command.kill"            Destructive Commands    Controller;
    WatchFiles       "file.watch"              Read        Files       Viewer;
    ReadFiles        "file.read"               Read        Files       Controller;
    WriteFile        "file.write"              Write       Files       Controller;
    MakeDirectory    "file.mkdir"              Write       Files       Controller;
    MakeSymlink      "file.symlink"            Write       Files       Controller;
    MoveFile         "file.move"               Write       Files       Controller;
    RemoveFile       "file.remove"             Destructive Files       Controller;
    ReadHostKeys     "ssh.host_keys"           Read        Tunnels     Controller;
    OpenSsh          "ssh.connect"             Execute     Tunnels     Controller;
    ForwardPort      "port.forward"            Execute     Tunnels     Controller;
    WatchTerminal    "terminal.watch"          Read        Terminals   Viewer;
    ControlTerminal  "terminal.attach"         Execute     Terminals   Controller;
    OpenTerminal     "terminal.open"           Execute     Terminals   Controller;
    RenameTerminal   "terminal.rename"         Write       Terminals   Controller;
    CloseTerminal    "terminal.close"          Destructive Terminals   Controller;
    WatchDesktop     "desktop.watch"           Read        Desktop     Viewer;
    ControlDesktop   "desktop.control"         Execute     Desktop     Controller;
    Screenshot       "computer.screenshot"     Read        Desktop     Viewer;
    ComputerInput    "computer.input"          Execute     Desktop     Controller;
    OpenDevTools     "devtools.open"           Execute     Desktop     Controller;
    ConnectDevTools  "devtools.connect"        Execute     Desktop     Controller;
    ReadFeed         "desktop.feed"            Read        Desktop     Viewer;
    MoveControl      "control.move"            Execute     Desktop     Controller;
    BeginPrivacy     "control.private_start"   Execute     Desktop     Controller;
    EndOwnPrivacy    "control.private_end"     Write       Desktop     Controller;
    EndAnyPrivacy    "control.private_end"     Destructive Credentials Admin;
    AskForHelp       "help.ask"                Write       Desktop     Controller;
    CancelHelp       "help.cancel"             Write       Desktop     Controller;
    AnswerHelp       "help.answer"             Write       Desktop     Controller;
    ReadHelp         "help.read"               Read        Desktop     Viewer;
    ReadControl      "control.read"            Read        Presence    Viewer;
    ListLinks        "link.list"               Read        Sharing     Viewer;
    ShareView        "link.share_view"         Write       Sharing     Controller;
    ShareControl     "link.share_control"      Execute     Sharing     Controller;
    SetLinkPorts     "link.set_ports"          Execute     Sharing     Controller;
    RevokeLink       "link.revoke"             Destructive Sharing     Controller;
    RemoveViewer     "link.remove_viewer"      Destructive Sharing     Controller;
    ReadPresence     "presence.read"           Read        Presence    Viewer;
    ListPorts        "port.list"               Read        Ports       Viewer;
    VisitPort        "port.visit"              Execute     Ports       Controller;
    VisitSharedPort  "port.visit"              Execute     Ports       Viewer;
    ListListeners    "port.listeners"          Read        Sharing     Viewer;
    PublishPort      "port.publish"            Execute     Sharing     Controller;
    UnpublishPort    "port.unpublish"          Destructive Sharing     Controller;
    ReadTimeline     "timeline.read"           Read        Timeline    Viewer;
    RedactEvent      "timeline.redact"         Destructive Team        Admin;
    ReadRecordings   "recording.read"          Read        Recordings  Viewer;
}
