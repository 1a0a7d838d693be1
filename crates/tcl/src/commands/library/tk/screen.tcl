# Tk for agents. Widgets are objects in the agent's interpreter, so they are captured in its image.
#
# This file maintains the widget tree, and is the handler that the event loop calls to take a snapshot
# and to deliver user input. In all of these files `it` is a widget's `my` command.

if {[catch agent_begin]} {
    throw {TCL PACKAGE UNFOUND} "can't find package Tk: it is only for agents, and not for safe interpreters"
}

namespace eval ::tk {
    # Keyed by path: each widget's `my` command, its id, and its children as the keys of a dictionary.
    variable widgets
    variable ids
    variable children
    # Keyed by id.
    variable paths
    variable lastId 0
    # The paths of the toplevels, oldest first.
    variable toplevels {}
    # The cached part of the snapshot, which only `Stale` invalidates.
    variable plan

    proc Fail {code message} {throw [list TK {*}$code] $message}

    proc Unsupported {what} {Fail UNSUPPORTED "$what is not supported in an agent's window"}

    proc Usage {usage} {throw {TCL WRONGARGS} "wrong # args: should be \"$usage\""}

    proc Choose {what choices word} {::tcl::prefix match -message $what $choices $word}

    # Resolves an abbreviated subcommand. `missing` lists those that only the real Tk implements.
    proc Subcommand {command choices missing word} {
        if {$word in $missing} {Unsupported "\"$command $word\""}
        Choose option $choices $word
    }

    proc Pairs {words} {
        if {[llength $words] % 2} {Fail VALUE_MISSING "value for \"[lindex $words end]\" missing"}
        return $words
    }

    proc Clamp {number least most} {expr {max($least, min($number, $most))}}

    # Defines a command from a command prefix. A usage error is reported without Tk's stack frames.
    # A command that the script has defined is not replaced, as in wish.
    proc Publish {name args} {
        if {[namespace which ::$name] eq ""} {interp alias {} ::$name {} ::tk::Plainly {*}$args}
    }

    proc Plainly {args} {
        try $args trap TK {message options} - trap TCL {message options} {
            return -code error -errorcode [dict get $options -errorcode] $message
        }
    }

    # Publishes the procedures of a namespace as the subcommands of a command.
    proc PublishFamily {name missing} {
        namespace eval $name {namespace path ::tk}
        Publish $name Family $name $missing
    }

    proc Family {name missing args} {
        if {![llength $args]} {Usage "$name option ?arg ...?"}
        set args [lassign $args word]
        if {$name in {grid pack} && [regexp {^(\.|[-x^]$)} $word]} {
            tailcall ::tk::${name}::configure $word {*}$args
        }
        set choices [lmap command [info procs ::tk::${name}::\[a-z\]*] {namespace tail $command}]
        set word [Subcommand $name [lsort $choices] $missing $word]
        try {::tk::${name}::$word {*}$args} trap {TCL WRONGARGS} message {
            throw {TCL WRONGARGS} [string map [list ::tk::${name}:: "$name "] $message]
        }
    }

    # Requests a new snapshot after a widget's content has changed.
    proc Redraw {} {agent_screen ::tk::Serve}

    # Invalidates the cache after a change to the windows, their layout, a binding or the focus.
    proc Stale {} {
        unset -nocomplain ::tk::plan
        Redraw
    }

    proc Exists {path} {info exists ::tk::widgets($path)}

    # An agent outlives its main window, so the next use of a destroyed "." makes a new one.
    proc Find {path} {
        variable widgets
        if {![info exists widgets($path)]} {
            if {$path ne "."} {Fail [list LOOKUP WINDOW $path] "bad window path name \"$path\""}
            Create Toplevel Toplevel . -class Tk
        }
        return $widgets($path)
    }

    proc Parent {path} {
        if {$path ne "."} {string range $path 0 [expr {max([string last . $path] - 1, 0)}]}
    }

    proc Tail {path} {string range $path [string last . $path]+1 end}

    proc ToplevelOf {path} {
        variable toplevels
        while {$path ne "." && ![dict exists $toplevels $path]} {set path [Parent $path]}
        return $path
    }

    proc IsWithin {path ancestor} {
        expr {$ancestor in [list . $path] || [string first $ancestor. $path] == 0}
    }

    proc Create {kind class path args} {
        variable widgets; variable ids; variable children; variable paths; variable lastId
        if {![regexp {^\.$|^(\.[^.]+)+$} $path]} {
            Fail [list LOOKUP WINDOW $path] "bad window path name \"$path\""
        }
        if {$path ne "."} {Find [Parent $path]}
        if {[Exists $path]} {
            Fail {VALUE WINDOW_NAME} "window name \"[Tail $path]\" already exists in parent"
        }
        set object [$kind new $path $class]
        set it [info object namespace $object]::my
        set widgets($path) $it
        set children($path) {}
        set paths([set ids($path) [incr lastId]]) $path
        if {$path ne "."} {dict set children([Parent $path]) $path {}}
        if {[namespace which ::$path] ne ""} {rename ::$path {}}
        rename $object ::$path
        try {$it Start $args} on error {message options} {
            $it destroy
            return -options $options $message
        }
        return $path
    }

    proc Destroy {args} {
        foreach path $args {
            if {[Exists $path]} {[Find $path] destroy}
        }
    }

    # Called by a widget's destructor, so that deleting its command is the same as destroying it.
    proc Remove {path} {
        variable widgets; variable ids; variable children; variable paths; variable toplevels
        variable bindings; variable grab; variable focus
        Destroy {*}[dict keys $children($path)]
        Background {Fire $path [BindTags $path] {type Destroy}}
        Unmanage $path
        foreach slave [Slaves $path] {Unmanage $slave}
        ForgetGrid $path
        if {$path ne "." && [Exists [Parent $path]]} {dict unset children([Parent $path]) $path}
        if {$grab eq $path} {set grab {}}
        if {$focus eq $path} {set focus {}}
        dict unset toplevels $path
        unset -nocomplain bindings($path) paths($ids($path)) ids($path) children($path) widgets($path)
        Stale
    }

    # Runs a script, and reports any error as a background error.
    proc Background {script} {
        if {[catch {uplevel 1 $script} message options] == 1} {
            after idle [list {*}[interp bgerror {}] $message $options]
        }
    }

    proc IsViewable {path} {
        variable toplevels; variable masters
        while {[info exists masters($path)]} {set path $masters($path)}
        expr {[dict exists $toplevels $path] && [[Find $path] Field state] eq "normal"}
    }

    proc Serve {verb args} {
        switch -- $verb {
            draw Draw
            input {Input 1 {*}$args}
            keep {Input 0 {*}$args}
            linger {
                try {tkwait::window .} trap {TCL EVENT NO_SOURCES} {} {}
            }
        }
    }

    proc Draw {} {
        variable plan
        if {![info exists plan]} {set plan [Plan]}
        lmap {window outlines} $plan {
            dict set window widgets [lmap {it outline rows columns} $outlines {$it Picture $outline $rows $columns}]
        }
    }

    # An empty toplevel is not shown, so loading Tk needs no screen permission.
    proc Plan {} {
        variable toplevels; variable grab; variable ids
        set shown [lmap path [dict keys $toplevels] {
            if {![IsViewable $path] || ![llength [Slaves $path]]} continue
            set path
        }]
        set modal [lsearch -all -inline -exact $shown $grab]
        concat {*}[lmap path [concat [lsearch -all -inline -exact -not $shown $grab] $modal] {
            set outlines {}
            # Each widget comes after its master.
            for {lassign [list 0 [list $path {}]] at queue} {$at < [llength $queue]} {incr at 2} {
                lassign [lrange $queue $at $at+1] next place
                lassign [Arrange $next] rows columns places
                lappend queue {*}$places
                set it [Find $next]
                lappend outlines $it [dict create id $ids($next) name $next place $place \
                    focus [$it Field focused] {*}[Wants [$it Listeners]]] $rows $columns
            }
            list [dict create title [[Find $path] Field title] is_modal [expr {$path eq $grab}]] $outlines
        }]
    }

    # The snapshot that the user acted on may be stale, so the widget's state is checked here.
    # Input that is not live only updates state: it runs no command and no binding.
    proc Input {isLive id act args} {
        variable paths; variable grab
        if {![info exists paths($id)]} return
        set path $paths($id)
        set it [Find $path]
        if {$act ne "edit"} {
            if {![IsViewable $path]} return
            if {$grab ne "" && [IsViewable $grab] && ![IsWithin $path $grab]} return
        }
        if {$act eq "signal"} {
            if {$isLive} {$it OnSignal [Event {*}$args]}
        } elseif {[$it State] eq "normal"} {
            $it On[string totitle $act] $isLive {*}$args
        }
    }
}
