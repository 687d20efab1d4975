//! The table of operations. Each row says everything about one, and no column has a default.

use pols_api::EventType;
use pols_supervisor::lease::Hold;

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
    /// Only for a login.
    Credentials,
    /// For a login, and for a key that a person made for it in the console.
    Management,
    Team,
    Vault,
    Images,
    Sandboxes,
    Storage,
    Stats,
    Commands,
    Files,
    /// What differs between states of a disk.
    Changes,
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

/// What an operation counts as when it keeps a sandbox from being idle.
#[derive(Debug, Clone, Copy)]
pub(super) enum Use {
    Command,
    Files,
    Ssh,
    Forward,
    Terminal,
    Desktop,
}

/// What a paused sandbox is woken for, if the actor controls it. Watching, listing and reconnecting wake nothing.
#[derive(Debug, Clone, Copy)]
pub(super) enum Wakes {
    Wake,
}

/// The running sandboxes that must be configured again.
#[derive(Debug, Clone, Copy)]
pub(super) enum Reconfigures {
    Sandbox,
    Org,
    Server,
}

/// What open pages must read again, besides the timeline. Each but `Work` includes the operation's sandbox.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Invalidates {
    /// Only the sandbox's own pages, and no list. Agents do these all the time.
    Work,
    Sandbox,
    Inbox,
    Templates,
    Volumes,
    Vault,
    Everything,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Rechecks {
    /// The org's open connections check their grants again.
    Rights,
}

pub(super) struct Row {
    /// Of its event, and in a `tool` rule.
    pub name: EventType,
    pub class: Class,
    pub scope: Scope,
    pub who: Who,
    /// What a person who has control must have chosen for others to be refused this.
    pub refused_by: Option<Hold>,
    /// The same for one that is under way. Commands and transfers of single files go on, as programs inside do.
    pub cut_off_by: Option<Hold>,
    pub activity: Option<Use>,
    pub wakes: Option<Wakes>,
    pub reconfigures: Option<Reconfigures>,
    pub invalidates: Option<Invalidates>,
    pub rechecks: Option<Rechecks>,
}

/// A cell that may be a dash.
macro_rules! optional {
    ($column:ident -) => {
        None
    };
    ($column:ident $value:ident) => {
        Some($column::$value)
    };
}

macro_rules! operations {
    ($($operation:ident $name:ident $class:ident $scope:ident $who:ident
       $refused_by:tt $cut_off_by:tt $activity:tt $wakes:tt $reconfigures:tt $invalidates:tt $rechecks:tt;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) enum Operation { $($operation,)* }

        impl Operation {
            pub(super) const ALL: &[Self] = &[$(Self::$operation),*];

            pub(super) fn row(self) -> Row {
                match self {
                    $(Self::$operation => Row {
                        name: EventType::$name,
                        class: Class::$class,
                        scope: Scope::$scope,
                        who: Who::$who,
                        refused_by: optional!(Hold $refused_by),
                        cut_off_by: optional!(Hold $cut_off_by),
                        activity: optional!(Use $activity),
                        wakes: optional!(Wakes $wakes),
                        reconfigures: optional!(Reconfigures $reconfigures),
                        invalidates: optional!(Invalidates $invalidates),
                        rechecks: optional!(Rechecks $rechecks),
                    },)*
                }
            }
        }
    };
}

operations! {
    // Operation     Name                  Class       Scope       Who        Refused-by   Cut-off-by Activity Wakes Reconfigures Invalidates Rechecks
    ReadIdentity     AccountRead           Read        Account     Viewer     -            -          -        -     -            -           -;
    EndOwnGrant      AccountLogOut         Write       Account     Viewer     -            -          -        -     -            Everything  Rights;
    ReadToolPolicy   PolicyRead            Read        Account     Viewer     -            -          -        -     -            -           -;
    ReadApprovals    ApprovalRead          Read        Account     Viewer     -            -          -        -     -            -           -;
    ReportMcpClient  McpReport             Read        Account     Viewer     -            -          -        -     -            -           -;
    ListMcpClients   McpList               Read        Stats       Viewer     -            -          -        -     -            -           -;
    AnswerApproval   ApprovalAnswer        Write       Credentials Viewer     -            -          -        -     -            Inbox       -;
    Rehearse         ApprovalRehearse      Execute     Credentials Controller Privacy      -          -        -     -            Inbox       -;
    SetKeyRules      PolicySetForKey       Write       Management  Viewer     -            -          -        -     -            Everything  Rights;
    SetOrgRules      PolicySetForOrg       Write       Management  Admin      -            -          -        -     -            Everything  Rights;
    ReadWebhook      WebhookRead           Read        Management  Admin      -            -          -        -     -            -           -;
    SetWebhook       WebhookSet            Write       Management  Admin      -            -          -        -     -            Everything  Rights;
    SetRecording     RecordingConfigure    Write       Credentials Admin      -            -          -        -     Org          Everything  Rights;
    EraseRecordings  RecordingErase        Destructive Credentials Admin      -            -          -        -     -            Everything  Rights;
    ListKeys         KeyList               Read        Management  Viewer     -            -          -        -     -            -           -;
    CreateKey        KeyCreate             Write       Management  Viewer     -            -          -        -     -            Everything  Rights;
    ConfirmLogin     KeyCreate             Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    RevokeKey        KeyRevoke             Destructive Management  Viewer     -            -          -        -     -            Everything  Rights;
    ReadOwnAccount   AccountInspect        Read        Credentials Viewer     -            -          -        -     -            -           -;
    UpdateProfile    AccountUpdate         Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    ChangePassword   AccountChangePassword Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    EnableTotp       AccountEnableTotp     Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    DisableTotp      AccountDisableTotp    Destructive Credentials Viewer     -            -          -        -     -            Everything  Rights;
    RenewRecovery    AccountRenewRecovery  Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    LinkSso          AccountLinkSso        Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    UnlinkSso        AccountUnlinkSso      Destructive Credentials Viewer     -            -          -        -     -            Everything  Rights;
    EndLogin         AccountEndLogin       Destructive Credentials Viewer     -            -          -        -     -            Everything  Rights;
    DeleteAccount    AccountDelete         Destructive Credentials Viewer     -            -          -        -     Server       Everything  Rights;
    SwitchOrg        AccountSwitchOrg      Write       Credentials Viewer     -            -          -        -     -            Everything  Rights;
    LeaveOrg         MemberLeave           Destructive Credentials Viewer     -            -          -        -     Org          Everything  Rights;
    ReadTeam         MemberList            Read        Team        Viewer     -            -          -        -     -            -           -;
    SetRole          MemberSetRole         Destructive Team        Admin      -            -          -        -     Org          Everything  Rights;
    RemoveMember     MemberRemove          Destructive Team        Admin      -            -          -        -     Org          Everything  Rights;
    ListInvitations  InvitationList        Read        Management  Admin      -            -          -        -     -            -           -;
    Invite           InvitationCreate      Write       Management  Admin      -            -          -        -     -            Everything  Rights;
    RevokeInvitation InvitationRevoke      Destructive Management  Admin      -            -          -        -     -            Everything  Rights;
    SetOrgEgress     OrgSetEgress          Write       Credentials Admin      -            -          -        -     Org          Everything  Rights;
    RenameOrg        OrgRename             Destructive Team        Owner      -            -          -        -     -            Everything  Rights;
    DeleteOrg        OrgDelete             Destructive Credentials Owner      -            -          -        -     -            Everything  Rights;
    ReadServer       ServerRead            Read        Team        Operator   -            -          -        -     -            -           -;
    CreateOrg        OrgCreate             Write       Team        Operator   -            -          -        -     -            Everything  Rights;
    SetQuota         OrgSetQuota           Destructive Team        Operator   -            -          -        -     -            Everything  Rights;
    IssueResetLink   AccountResetLink      Write       Credentials Operator   -            -          -        -     -            Everything  Rights;
    DeleteAnyAccount AccountDelete         Destructive Credentials Operator   -            -          -        -     Server       Everything  Rights;
    ConfigureSso     ServerConfigureSso    Write       Credentials Operator   -            -          -        -     -            Everything  Rights;
    RotateVaultKey   VaultRotateKey        Destructive Vault       Operator   -            -          -        -     -            Vault       -;
    ListSecrets      VaultList             Read        Vault       Viewer     -            -          -        -     -            -           -;
    UseSecret        VaultUse              Write       Vault       Member     -            -          -        -     -            Vault       -;
    SetOwnSecret     VaultSet              Write       Vault       Member     -            -          -        -     Org          Vault       -;
    SetOrgSecret     VaultSet              Write       Vault       Admin      -            -          -        -     Org          Vault       -;
    DeleteOwnSecret  VaultDelete           Destructive Vault       Viewer     -            -          -        -     Org          Vault       -;
    DeleteOrgSecret  VaultDelete           Destructive Vault       Admin      -            -          -        -     Org          Vault       -;
    ReadImages       ImageRead             Read        Images      Viewer     -            -          -        -     -            -           -;
    BuildImage       ImageBuild            Write       Images      Operator   -            -          -        -     -            -           -;
    ChooseImage      ImageChoose           Write       Images      Operator   -            -          -        -     -            -           -;
    RemoveImage      ImageRemove           Destructive Images      Operator   -            -          -        -     -            -           -;
    ReadRuntimes     RuntimeRead           Read        Images      Viewer     -            -          -        -     -            -           -;
    ChooseRuntime    RuntimeChoose         Write       Images      Operator   -            -          -        -     -            -           -;
    ReadSandbox      SandboxRead           Read        Sandboxes   Viewer     -            -          -        -     -            -           -;
    CreateSandbox    SandboxCreate         Write       Sandboxes   Member     -            -          -        -     -            Sandbox     -;
    ForkSandbox      SandboxFork           Execute     Sandboxes   Controller Privacy      -          -        -     -            Sandbox     -;
    UpdateSandbox    SandboxUpdate         Write       Sandboxes   Controller -            -          -        -     Sandbox      Sandbox     -;
    SetVariables     SandboxSetVariables   Execute     Sandboxes   Controller HeldCommands -          -        -     Sandbox      Sandbox     -;
    SetEgress        EgressSet             Write       Sandboxes   Controller -            -          -        -     Sandbox      Sandbox     -;
    ReadConnections  EgressConnections     Read        Traffic     Viewer     -            -          -        -     -            -           -;
    ResumeSandbox    SandboxResume         Write       Sandboxes   Controller -            -          -        -     -            Sandbox     -;
    PauseSandbox     SandboxPause          Write       Sandboxes   Controller -            -          -        -     -            Sandbox     -;
    StopSandbox      SandboxStop           Destructive Sandboxes   Controller -            -          -        -     -            Sandbox     -;
    DeleteSandbox    SandboxDelete         Destructive Sandboxes   Controller -            -          -        -     -            Sandbox     Rights;
    ListCheckpoints  CheckpointList        Read        Sandboxes   Viewer     -            -          -        -     -            -           -;
    CreateCheckpoint CheckpointCreate      Write       Sandboxes   Controller Privacy      -          -        -     -            Work        -;
    DeleteCheckpoint CheckpointDelete      Destructive Sandboxes   Controller -            -          -        -     -            Work        -;
    RestoreSandbox   SandboxRestore        Destructive Sandboxes   Controller HeldCommands -          -        -     -            Sandbox     -;
    RestorePaths     FileRestore           Destructive Sandboxes   Controller HeldCommands -          Files    Wake  -            Work        -;
    WatchChanges     FileDiff              Read        Changes     Viewer     Privacy      Privacy    -        -     -            -           -;
    ReadChanges      FileDiff              Read        Changes     Controller Privacy      Privacy    -        -     -            -           -;
    ReadTemplates    TemplateRead          Read        Storage     Viewer     -            -          -        -     -            -           -;
    SaveTemplate     TemplateSave          Execute     Storage     Controller Privacy      -          -        -     -            -           -;
    UpdateTemplate   TemplateUpdate        Write       Storage     Controller -            -          -        -     -            Templates   -;
    ShareTemplate    TemplateShare         Execute     Storage     Controller -            -          -        -     -            Templates   -;
    UnshareTemplate  TemplateUnshare       Destructive Storage     Controller -            -          -        -     -            Templates   -;
    DeleteTemplate   TemplateDelete        Destructive Storage     Controller -            -          -        -     -            Templates   -;
    ReadVolumes      VolumeRead            Read        Storage     Viewer     -            -          -        -     -            -           -;
    CreateVolume     VolumeCreate          Write       Storage     Member     -            -          -        -     -            -           -;
    AttachVolume     VolumeAttach          Write       Storage     Controller -            -          -        -     -            -           -;
    UpdateVolume     VolumeUpdate          Write       Storage     Controller -            -          -        -     -            Volumes     -;
    DeleteVolume     VolumeDelete          Destructive Storage     Controller -            -          -        -     -            Volumes     -;
    ReadStats        StatsRead             Read        Stats       Viewer     -            -          -        -     -            -           -;
    ReadUsage        UsageRead             Read        Stats       Viewer     -            -          -        -     -            -           -;
    ReadQuota        QuotaRead             Read        Stats       Viewer     -            -          -        -     -            -           -;
    Exec             CommandRun            Execute     Commands    Controller HeldCommands -          Command  Wake  -            Work        -;
    ResumeExec       CommandRun            Execute     Commands    Controller -            -          Command  -     -            Work        -;
    StartCommand     CommandStart          Execute     Commands    Controller HeldCommands -          Command  Wake  -            Work        -;
    SendToCommand    CommandInput          Execute     Commands    Controller HeldCommands -          Command  Wake  -            Work        -;
    ReadCommands     CommandRead           Read        Commands    Controller Privacy      -          Command  -     -            -           -;
    KillCommand      CommandKill           Destructive Commands    Controller Privacy      -          Command  Wake  -            Work        -;
    ListServices     ServiceList           Read        Commands    Controller -            -          -        -     -            -           -;
    AddService       ServiceAdd            Execute     Commands    Controller HeldCommands -          Command  Wake  Sandbox      Sandbox     -;
    RestartService   ServiceRestart        Execute     Commands    Controller HeldCommands -          Command  Wake  Sandbox      Sandbox     -;
    RemoveService    ServiceRemove         Destructive Commands    Controller Privacy      -          -        -     Sandbox      Sandbox     -;
    ReadServiceLogs  ServiceLogs           Read        Commands    Controller Privacy      -          Command  Wake  -            -           -;
    ReadAgents       AgentRead             Read        Terminals   Viewer     -            -          -        -     -            -           -;
    StartAgent       AgentStart            Execute     Commands    Controller HeldCommands -          Command  Wake  Sandbox      Inbox       -;
    PromptAgent      AgentPrompt           Execute     Commands    Controller HeldCommands -          Command  Wake  Sandbox      Inbox       -;
    OpenAgent        AgentOpen             Execute     Commands    Controller HeldCommands -          Terminal Wake  Sandbox      Sandbox     -;
    StopAgent        AgentStop             Destructive Commands    Controller Privacy      -          Command  Wake  Sandbox      Inbox       -;
    UseAgentTool     AgentTool             Execute     Commands    Controller HeldCommands -          Command  -     -            Work        -;

    WatchFiles       FileWatch             Read        Files       Viewer     Privacy      -          Files    -     -            Work        -;
    ReadFiles        FileRead              Read        Files       Controller Privacy      -          Files    Wake  -            Work        -;
    WatchArchive     FileWatch             Read        Files       Viewer     Privacy      Privacy    Files    -     -            Work        -;
    ReadArchive      FileRead              Read        Files       Controller Privacy      Privacy    Files    Wake  -            Work        -;
    WriteFile        FileWrite             Write       Files       Controller Privacy      -          Files    Wake  -            Work        -;
    MakeDirectory    FileMkdir             Write       Files       Controller Privacy      -          Files    Wake  -            Work        -;
    MakeSymlink      FileSymlink           Write       Files       Controller Privacy      -          Files    Wake  -            Work        -;
    MoveFile         FileMove              Write       Files       Controller Privacy      -          Files    Wake  -            Work        -;
    RemoveFile       FileRemove            Destructive Files       Controller Privacy      -          Files    Wake  -            Work        -;
    ReadHostKeys     SshHostKeys           Read        Tunnels     Controller -            -          Ssh      Wake  -            -           -;
    OpenSsh          SshConnect            Execute     Tunnels     Controller HeldCommands -          Ssh      Wake  -            Sandbox     -;
    ForwardPort      PortForward           Execute     Tunnels     Controller HeldCommands Privacy    Forward  Wake  -            Sandbox     -;
    WatchTerminal    TerminalWatch         Read        Terminals   Viewer     Privacy      Privacy    Terminal -     -            Sandbox     -;
    ControlTerminal  TerminalAttach        Execute     Terminals   Controller HeldCommands Privacy    Terminal Wake  -            Sandbox     -;
    OpenTerminal     TerminalOpen          Execute     Terminals   Controller HeldCommands -          Terminal Wake  -            Sandbox     -;
    RenameTerminal   TerminalRename        Write       Terminals   Controller Privacy      -          Terminal Wake  -            Sandbox     -;
    CloseTerminal    TerminalClose         Destructive Terminals   Controller Privacy      -          Terminal Wake  -            Sandbox     -;
    WatchDesktop     DesktopWatch          Read        Desktop     Viewer     Privacy      Privacy    Desktop  -     -            Sandbox     -;
    ControlDesktop   DesktopControl        Execute     Desktop     Controller Privacy      Privacy    Desktop  Wake  -            Sandbox     -;
    Screenshot       ComputerScreenshot    Read        Desktop     Viewer     Privacy      -          Desktop  Wake  -            Work        -;
    ComputerInput    ComputerInput         Execute     Desktop     Controller Control      Control    Desktop  Wake  -            Work        -;
    BrowserRead      BrowserRead           Read        Desktop     Controller Privacy      Privacy    Desktop  Wake  -            Work        -;
    BrowserInput     BrowserInput          Execute     Desktop     Controller Control      Control    Desktop  Wake  -            Work        -;
    OpenDevTools     DevtoolsOpen          Execute     Desktop     Controller Control      -          Desktop  Wake  -            Sandbox     -;
    ConnectDevTools  DevtoolsConnect       Execute     Desktop     Controller Control      Privacy    Desktop  Wake  -            Sandbox     -;
    ReadFeed         DesktopFeed           Read        Desktop     Viewer     -            -          Desktop  -     -            -           -;
    MoveControl      ControlMove           Execute     Desktop     Controller -            -          Desktop  -     -            Inbox       -;
    BeginPrivacy     ControlPrivateStart   Execute     Desktop     Controller -            -          Desktop  -     Sandbox      Inbox       -;
    EndOwnPrivacy    ControlPrivateEnd     Write       Desktop     Controller -            -          Desktop  -     Sandbox      Inbox       -;
    EndAnyPrivacy    ControlPrivateEnd     Destructive Credentials Admin      -            -          -        -     Sandbox      Everything  Rights;
    AskForHelp       HelpAsk               Write       Desktop     Controller -            -          Desktop  Wake  -            Inbox       -;
    CancelHelp       HelpCancel            Write       Desktop     Controller -            -          Desktop  -     -            Inbox       -;
    AnswerHelp       HelpAnswer            Write       Desktop     Controller -            -          Desktop  -     -            Inbox       -;
    ReadHelp         HelpRead              Read        Desktop     Viewer     -            -          Desktop  -     -            -           -;
    ReadControl      ControlRead           Read        Presence    Viewer     -            -          -        -     -            -           -;
    ListLinks        LinkList              Read        Sharing     Viewer     -            -          -        -     -            -           -;
    ShareView        LinkShareView         Write       Sharing     Controller -            -          -        -     -            Sandbox     -;
    ShareControl     LinkShareControl      Execute     Sharing     Controller -            -          -        -     -            Sandbox     -;
    SetLinkPorts     LinkSetPorts          Execute     Sharing     Controller -            -          -        -     -            Sandbox     Rights;
    RevokeLink       LinkRevoke            Destructive Sharing     Controller -            -          -        -     -            Sandbox     Rights;
    RemoveViewer     LinkRemoveViewer      Destructive Sharing     Controller -            -          -        -     -            Sandbox     Rights;
    ReadPresence     PresenceRead          Read        Presence    Viewer     -            -          -        -     -            -           -;
    ListPorts        PortList              Read        Ports       Viewer     -            -          -        -     -            -           -;
    VisitPort        PortVisit             Execute     Ports       Controller -            -          -        -     -            Sandbox     -;
    VisitSharedPort  PortVisit             Execute     Ports       Viewer     -            -          -        -     -            Sandbox     -;
    ListListeners    PortListeners         Read        Sharing     Viewer     -            -          -        -     -            -           -;
    PublishPort      PortPublish           Execute     Sharing     Controller -            -          -        -     -            Sandbox     Rights;
    UnpublishPort    PortUnpublish         Destructive Sharing     Controller -            -          -        -     -            Sandbox     Rights;
    ReadTimeline     TimelineRead          Read        Timeline    Viewer     -            -          -        -     -            -           -;
    RedactEvent      TimelineRedact        Destructive Team        Admin      -            -          -        -     -            Everything  Rights;
    ReadRecordings   RecordingRead         Read        Recordings  Viewer     -            -          -        -     -            -           -;
}
