# Watch a directory on several hosts, and mail the owner when a file's size or permissions change.
#
#     HOST$ wayfare allow YOU read FOLDER
#     HOME$ wayfare allow YOU email OWNER
#     HOME$ wayfare run --detach examples/alert.tcl FOLDER SECONDS HOST...
#
# Type OWNER literally: it means the `owner` address under [email] in HOME's host.toml.
# The watchers compare snapshots locally, so only changes cross the network.

proc take_snapshot {directory} {
    set files {}
    foreach path [lsort [glob -nocomplain -directory $directory *]] {
        # A file may be deleted between `glob` and `file lstat`.
        try {file lstat $path stat} trap {POSIX ENOENT} {} continue
        dict set files $path [format "%d bytes, mode %03o" $stat(size) [expr {$stat(mode) & 0o7777}]]
    }
    return $files
}

proc list_changes {before after} {
    lmap path [dict keys [dict merge $before $after]] {
        lassign [lmap files [list $before $after] {
            expr {[dict exists $files $path] ? [dict get $files $path] : "missing"}
        }] old_state new_state
        if {$old_state eq $new_state} continue
        string cat "$path was $old_state and is now $new_state"
    }
}

proc watch_directory {directory seconds} {
    global agent
    if {![file isdirectory $directory]} {
        error "there is no folder $directory"
    }
    set before [take_snapshot $directory]
    puts "watching $directory on $agent(local-server)"
    while 1 {
        agent_sleep $seconds
        set after [take_snapshot $directory]
        set changes [list_changes $before $after]
        if {[llength $changes] > 0} {
            agent_send $agent(parent) "[llength $changes] changed in $directory\n[join [lrange $changes 0 199] \n]"
        }
        set before $after
    }
}

if {$argc < 3} {
    puts stderr "usage: wayfare run --detach alert.tcl FOLDER SECONDS HOST..."
    exit 2
}
foreach host [lassign $argv directory seconds] {
    set child [agent_submit $host -wait -vars directory seconds -procs take_snapshot list_changes watch_directory \
        -script {watch_directory $directory $seconds}]
    dict set watchers $child $host
}

set mail [list $agent(local-server) mail]
while {[dict size $watchers] > 0} {
    set sender [agent_receive code report]
    if {![dict exists $watchers $sender]} continue
    set host [dict get $watchers $sender]
    if {$code != 0} {
        set report "no longer watching\n$report"
        dict unset watchers $sender
    }
    agent_send $mail [list DELIVER OWNER "$host: $report"]
    agent_receive code outcome -from $mail
    if {$code != 0} {
        puts stderr "not mailed: $outcome\n$host: $report"
    }
}
error "every watcher has stopped"
