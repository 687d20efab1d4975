pub fn icon_of(operation: &str) -> &'static str {
    match operation {
        "agent.start" => "icon-[bot]",
        "agent.prompt" | "agent.answer" => "icon-[message-square] text-accent",
        "agent.message" => "icon-[message-square-text]",
        "agent.tool" => "icon-[wrench]",
        "agent.ask" => "icon-[message-circle-question-mark] text-warn",
        "agent.done" => "icon-[circle-check] text-good",
        "agent.failed" | "sandbox.failed" => "icon-[triangle-alert] text-bad",
        "agent.open" | "ssh.connect" | "terminal.open" | "terminal.attach" | "terminal.close" => {
            "icon-[square-terminal]"
        }
        "agent.stop" | "sandbox.stopping" | "sandbox.stop" | "sandbox.stopped" | "command.kill" => {
            "icon-[circle-stop]"
        }
        "account.create" | "member.join" => "icon-[user-plus]",
        "account.log_out" | "account.end_login" | "viewer.leave" => "icon-[log-out]",
        "account.update" => "icon-[user-pen]",
        "account.change_password" => "icon-[rectangle-ellipsis]",
        "account.enable_totp" | "account.disable_totp" | "account.renew_recovery" => "icon-[smartphone]",
        "account.link_sso" | "account.unlink_sso" | "org.create" | "org.rename" | "server.configure_sso" => {
            "icon-[building-2]"
        }
        "account.reset_link" | "account.reset" | "control.help" | "help.answer" | "help.cancel" => {
            "icon-[life-buoy]"
        }
        "account.delete" | "link.remove_viewer" => "icon-[user-x]",
        "member.leave" | "member.remove" => "icon-[user-minus]",
        "member.set_role" | "template.share" => "icon-[users]",
        "invitation.create" => "icon-[mail]",
        "invitation.revoke" => "icon-[mail-x]",
        "org.set_quota" => "icon-[gauge]",
        "org.set_egress" | "egress.set" | "egress.allowed" => "icon-[network]",
        "vault.rotate_key" | "vault.set" | "vault.delete" | "vault.send" | "vault.use" => {
            "icon-[lock-keyhole]"
        }
        "computer.input" | "desktop.control" | "control.use" => "icon-[mouse-pointer-2]",
        "browser.input" | "devtools.command" => "icon-[app-window]",
        "browser.read" => "icon-[scan-text]",
        "devtools.open" | "devtools.connect" => "icon-[bug]",
        "mcp.connect" => "icon-[plug]",
        "key.create" | "key.revoke" => "icon-[key-round]",
        "image.build" | "image.choose" => "icon-[hammer]",
        "runtime.choose" => "icon-[shield-half]",
        "image.remove" | "template.delete" | "volume.delete" | "service.remove" | "sandbox.delete"
        | "sandbox.deleted" | "recording.erase" => "icon-[trash-2]",
        "template.save" => "icon-[layers]",
        "template.unshare" => "icon-[lock]",
        "volume.create" => "icon-[hard-drive]",
        "sandbox.fork" => "icon-[git-fork]",
        "checkpoint.create" => "icon-[flag]",
        "checkpoint.delete" => "icon-[flag-off]",
        "sandbox.restore" | "file.restore" => "icon-[undo-2]",
        "sandbox.restored" | "control.hand_back" => "icon-[undo-2] text-accent",
        "file.diff" => "icon-[file-diff]",
        "approval.rehearse" => "icon-[flask-conical]",
        "sandbox.update" => "icon-[settings-2]",
        "sandbox.pause" | "sandbox.pausing" | "control.hold_commands" => "icon-[pause]",
        "sandbox.paused" => "icon-[pause] text-accent",
        "sandbox.wake" => "icon-[alarm-clock]",
        "sandbox.resuming" | "sandbox.resume" | "control.allow_commands" => "icon-[play]",
        "service.add" => "icon-[repeat]",
        "service.restart" | "sandbox.starting" => "icon-[rotate-cw]",
        "template.update" | "volume.update" => "icon-[tag]",
        "sandbox.create" => "icon-[plus]",
        "sandbox.running" => "icon-[play] text-good",
        "command.run" | "command.start" | "command.input" => "icon-[chevron-right]",
        "sandbox.limit" | "timeline.gap" => "icon-[triangle-alert] text-warn",
        "file.read" | "file.watch" => "icon-[file]",
        "file.write" => "icon-[file-pen]",
        "file.mkdir" => "icon-[folder-plus]",
        "file.symlink" => "icon-[file-symlink]",
        "file.move" => "icon-[file-output]",
        "file.remove" => "icon-[file-x]",
        "port.forward" => "icon-[ethernet-port]",
        "terminal.watch" | "desktop.watch" => "icon-[eye]",
        "terminal.rename" => "icon-[pencil]",
        "link.share_view" | "link.share_control" | "link.set_ports" => "icon-[link]",
        "link.revoke" => "icon-[unlink]",
        "port.publish" | "port.unpublish" => "icon-[globe]",
        "command.exit" => "icon-[corner-down-right]",
        "computer.screenshot" => "icon-[camera]",
        "control.take" => "icon-[hand] text-accent",
        "control.ask" | "control.pass" => "icon-[hand]",
        "control.lapse" | "egress.failed" => "icon-[unplug]",
        "control.private_start" => "icon-[eye-off] text-warn",
        "control.private_end" => "icon-[eye] text-warn",
        "help.ask" => "icon-[life-buoy] text-warn",
        "approval.ask" => "icon-[shield-question-mark] text-warn",
        "approval.approved" => "icon-[shield-check] text-good",
        "approval.denied" | "policy.deny" => "icon-[shield-x] text-bad",
        "approval.expired" | "approval.withdrawn" => "icon-[shield-x]",
        "timeline.redact" => "icon-[eraser]",
        "policy.set_for_org" | "policy.set_for_key" => "icon-[shield]",
        "egress.denied" => "icon-[ban] text-bad",
        "viewer.arrive" => "icon-[log-in]",
        "recording.configure" => "icon-[video]",
        "webhook.set" => "icon-[webhook]",
        "webhook.fail" => "icon-[webhook] text-bad",
        _ => "icon-[circle-dot]",
    }
}
