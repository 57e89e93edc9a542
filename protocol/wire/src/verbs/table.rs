//! The one list of verbs.

/// Passes the list of verbs to the macro `$with`. A row is `name(Params) -> Result: Reach`, under its topic.
///
/// The types are in the topic's file beside this one, and the handler is the function `name` in the topic's file in
/// `canopy-api`. Routing, the console's types and the fuzzer are all generated from this list.
#[macro_export]
macro_rules! all_verbs {
    ($with:ident) => {
        $with! {
            access {
                list_devices(ListDevices) -> Devices: Owner;
                revoke_device(RevokeDevice) -> Done: Owner;
                add_token(AddToken) -> Done: Local;
                list_tokens(ListTokens) -> Tokens: Local;
                revoke_token(RevokeToken) -> Done: Local;
                console_address(ConsoleAddress) -> ConsoleUrls: Local;
                invite_device(InviteDevice) -> Invitation: Local;
                check_invitation(CheckInvitation) -> Invitation: Local;
                withdraw_invitation(WithdrawInvitation) -> Done: Local;
            }
            accounts {
                list_agents(ListAgents) -> Agents: Anywhere;
                list_accounts(ListAccounts) -> Accounts: Anywhere;
                list_providers(ListProviders) -> Providers: Anywhere;
                switch_account(SwitchAccount) -> Done: Anywhere;
                account_usage(ReadAccountUsage) -> AccountUsages: Anywhere;
                continue_at_reset(ContinueAtReset) -> Done: Anywhere;
            }
            conversation {
                send_message(SendMessage) -> Sent: Anywhere;
                withdraw_message(WithdrawMessage) -> Done: Anywhere;
                edit_message(EditMessage) -> Done: Anywhere;
                steer_message(SteerMessage) -> Done: Anywhere;
                resume_queue(ResumeQueue) -> Done: Anywhere;
                cancel(Cancel) -> Cancelled: Anywhere;
                pending_requests(PendingRequests) -> Requests: Anywhere;
                answer_request(AnswerRequest) -> Answered: Anywhere;
                session_options(SessionOptions) -> Snapshot: Anywhere;
                read_status(ReadStatus) -> StatusLine: Anywhere;
                set_mode(SetMode) -> Done: Anywhere;
                set_model(SetModel) -> Done: Anywhere;
                set_effort(SetEffort) -> Done: Anywhere;
                request_recap(RequestRecap) -> RecapRequested: Anywhere;
            }
            daemon {
                resource_usage(ResourceUsage) -> Usages: Anywhere;
                tree(Tree) -> TreeNode: Anywhere;
                daemon_status(DaemonStatus) -> DaemonInfo: Anywhere;
                restart_child(RestartChild) -> Done: Owner;
                restart_worker(RestartWorker) -> Done: Owner;
                upgrade_status(UpgradeStatus) -> UpgradeState: Owner;
                restart_now(RestartNow) -> Done: Owner;
                check_agent(CheckAgent) -> AgentReport: Local;
                check_mac(CheckMac) -> MacReport: Local;
                reload_settings(ReloadSettings) -> Done: Local;
                stop_daemon(StopDaemon) -> Stopping: Local;
            }
            digest {
                digest(ReadDigest) -> Digest: Anywhere;
                mark_digest_read(MarkDigestRead) -> Done: Anywhere;
                list_schedules(ListSchedules) -> Schedules: Anywhere;
            }
            files {
                browse_dir(BrowseDir) -> Directory: Anywhere;
                mkdir(Mkdir) -> Made: Anywhere;
                find_files(FindFiles) -> FoundFiles: Anywhere;
                read_file(ReadFile) -> FilePiece: Anywhere;
                session_diff(SessionDiff) -> Changes: Anywhere;
                read_patch(ReadPatch) -> PatchPiece: Anywhere;
                list_ssh_hosts(ListSshHosts) -> SshHosts: Anywhere;
            }
            history {
                session_status(SessionStatus) -> Status: Anywhere;
                latest_reply(LatestReply) -> Reply: Anywhere;
                wait_turn(WaitTurn) -> Reply: Anywhere;
                wait_idle(WaitIdle) -> Status: Anywhere;
                read_events(ReadEvents) -> Events: Anywhere;
                read_record(ReadRecord) -> RecordPiece: Anywhere;
            }
            jobs {
                submit_job(SubmitJob) -> SubmittedJob: Anywhere;
                wait_job(WaitJob) -> JobReport: Anywhere;
                list_jobs(ListJobs) -> JobRows: Anywhere;
                cancel_job(CancelJob) -> JobRow: Anywhere;
            }
            lifecycle {
                stop_session(StopSession) -> Done: Anywhere;
                restart_session(RestartSession) -> Done: Anywhere;
                rename_session(RenameSession) -> Done: Anywhere;
                remove_session(RemoveSession) -> Removed: Anywhere;
                stored_sizes(StoredSizes) -> Sizes: Anywhere;
                prune_session(PruneSession) -> Removed: Anywhere;
                list_leftovers(ListLeftovers) -> Leftovers: Owner;
                remove_worktree(RemoveWorktree) -> Removed: Owner;
                empty_trash(EmptyTrash) -> Done: Owner;
            }
            listening {
                listen(Listen) -> Heard: Anywhere;
                listen_cursor(ListenCursor) -> Present: Anywhere;
            }
            listing {
                subscribe(Subscribe) -> Done: Anywhere;
                list_sessions(ListSessions) -> Sessions: Anywhere;
                find_session(FindSession) -> Row: Anywhere;
            }
            machines {
                list_machines(ListMachines) -> Machines: Anywhere;
            }
            merging {
                merge_session(MergeSession) -> MergePlan: Anywhere;
                wait_merge(WaitMerge) -> MergeProgress: Anywhere;
                cancel_merge(CancelMerge) -> Done: Anywhere;
                send_failed_checks(SendFailedChecks) -> Done: Anywhere;
            }
            notifications {
                report_presence(ReportPresence) -> Done: Anywhere;
                push_key(PushKey) -> PublicKey: Anywhere;
                subscribe_push(SubscribePush) -> Done: Anywhere;
                unsubscribe_push(UnsubscribePush) -> Done: Anywhere;
                test_notification(TestNotification) -> Deliveries: Anywhere;
            }
            opening {
                open_session(OpenSession) -> Opened: Anywhere;
                fork_session(ForkSession) -> Opened: Anywhere;
            }
            peers {
                add_peer(AddPeer) -> Done: Local;
                accept_peer(AcceptPeer) -> Done: Anywhere;
                peer_address(PeerAddress) -> PeerUrl: Anywhere;
                remove_peer(RemovePeer) -> Done: Local;
                peer_status(PeerStatus) -> PeerRows: Local;
                mirror_status(MirrorStatus) -> MirrorReport: Anywhere;
            }
            recents {
                list_folders(ListFolders) -> Folders: Anywhere;
                history(ReadHistory) -> PastTurns: Anywhere;
                add_config_dir(AddConfigDir) -> Done: Local;
            }
            review {
                save_comment(SaveComment) -> Done: Anywhere;
                send_review(SendReview) -> Done: Anywhere;
                mark_looked(MarkLooked) -> Done: Anywhere;
            }
            tasks {
                list_tasks(ListTasks) -> BackgroundTasks: Anywhere;
                read_task_output(ReadTaskOutput) -> TaskText: Anywhere;
                stop_task(StopTask) -> TaskStopped: Anywhere;
            }
            terminal {
                open_terminal(OpenTerminal) -> TerminalOpened: Owner;
                open_shell(OpenShell) -> TerminalOpened: Owner;
            }
            trust {
                folder_trust(FolderTrust) -> Trust: Anywhere;
                trust_folder(TrustFolder) -> Done: Local;
            }
            undo {
                undo(Undo) -> UndoReport: Anywhere;
            }
        }
    };
}
