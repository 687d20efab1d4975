use pols_api::{ExecRequest, ExecResult, Language, MakeDirectory};

use super::{HOME, session_folder};
use crate::{
    call::{Call, Failure, Result},
    tool::{Hint::OpenWorld, Tool, arguments},
};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "execute_local_command",
            OpenWorld,
            "Run a Bash command in the workspace, for up to 10 minutes. sudo and other system commands are refused.",
            async |call: Call, args: Shell| {
                call.exec(&call.workspace().await?, &Language::Bash.command(args.command)).await
            },
        ),
        Tool::new(
            "run_code",
            OpenWorld,
            "Run Python, JavaScript or Bash in the workspace. Files last; variables do not.",
            run,
        ),
        Tool::new(
            "install_package",
            OpenWorld,
            "Install a pip or npm package for the code that you run.",
            install,
        ),
    ]
}

#[derive(Clone, Copy, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum Manager {
    #[default]
    Pip,
    Npm,
}

arguments! {
    struct Shell {
        command: String,
    }

    struct Code {
        code: String,
        /// python by default.
        #[serde(default)]
        language: Language,
        /// Run in the folder sessions/SESSION_ID rather than in /home/user.
        session_id: Option<String>,
    }

    struct Package {
        /// Such as requests==2.32.3 or lodash@4.
        package: String,
        /// pip by default.
        #[serde(default)]
        manager: Manager,
    }
}

async fn run(call: Call, args: Code) -> Result<ExecResult> {
    let (path, workspace) = (session_folder(args.session_id.as_deref())?, call.workspace().await?);
    if path != HOME {
        let folder = MakeDirectory { path: path.clone(), make_parents: true, ..MakeDirectory::default() };
        call.api(|api| api.make_directory(&workspace, &folder)).await?;
    }
    call.exec(&workspace, &ExecRequest { cwd: Some(path), ..args.language.command(args.code) }).await
}

async fn install(call: Call, Package { package, manager }: Package) -> Result<ExecResult> {
    if package.trim().is_empty() || package.starts_with('-') {
        return Err(Failure::new("package must name one package. For options, use execute_local_command."));
    }
    let installer: &[&str] = match manager {
        // The system's own packages are out of the user's reach, so nothing of it can break.
        Manager::Pip => {
            &["python3", "-m", "pip", "install", "--user", "--break-system-packages", "--no-input"]
        }
        Manager::Npm => &["npm", "install", "--prefix", HOME, "--no-audit", "--no-fund"],
    };
    let command = installer.iter().map(|word| (*word).to_owned()).chain([package]).collect();
    call.exec(&call.workspace().await?, &ExecRequest { command, ..ExecRequest::default() }).await
}
