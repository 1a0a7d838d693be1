# Resolves undefined commands: from the tclIndex files on auto_path, or as external programs.

proc ::unknown {args} {
    set name [lindex $args 0]
    set namespace [uplevel 1 {::namespace current}]
    # A search must not disturb what a handler of an earlier error is about to read.
    set kept {}
    foreach variable {::errorInfo ::errorCode} {
        if {[info exists $variable] && ![array exists $variable]} {lappend kept $variable [set $variable]}
    }
    if {[info exists ::tcl::Autoloading($name)]} {
        return -code error "self-referential recursion in \"unknown\" for command \"$name\""
    }
    set found 0
    if {![info exists ::auto_noload] && [namespace which ::auto_load] ne ""} {
        set ::tcl::Autoloading($name) {}
        set failed [catch {auto_load $name $namespace} found options]
        unset -nocomplain ::tcl::Autoloading($name)
        if {$failed} {
            dict append options -errorinfo "\n    (autoloading \"$name\")"
            return -options $options $found
        }
    }
    foreach {variable value} $kept {set $variable $value}
    # A script for wish uses Tk without asking for it.
    set isWidget [regexp {^(::)?(t?tk::\w+|\w*button|canvas|entry|\w*frame|label|listbox|menu|scale|text|toplevel)$} $name]
    set isTk [expr {$name in {tk_messageBox wm} || $isWidget && [string match .* [lindex $args 1]]}]
    if {!$found && $isTk && [namespace which ::agent_screen] ne ""} {
        package require Tk
        set found [llength [uplevel 1 [list ::namespace which $name]]]
    }
    if {$found} {
        tailcall {*}$args
    }
    return -code error -errorcode [list TCL LOOKUP COMMAND $name] "invalid command name \"$name\""
}

proc ::auto_load {cmd {namespace {}}} {
    global auto_index
    if {$namespace eq ""} {set namespace [uplevel 1 {::namespace current}]}
    set names [list $cmd {*}[auto_qualify $cmd $namespace]]
    foreach pass {known indexed} {
        if {$pass eq "indexed" && ![auto_load_index]} break
        foreach name $names {
            if {![info exists auto_index($name)]} continue
            namespace eval :: $auto_index($name)
            if {[namespace which -command $name] ne ""} {return 1}
        }
    }
    return 0
}

# Reads the indexes, unless auto_path is unchanged since the last call. Returns whether it read them.
proc ::auto_load_index {} {
    global auto_index auto_path
    upvar #0 ::tcl::IndexedPath indexed
    if {![info exists auto_path] || [info exists indexed] && $indexed eq $auto_path} {return 0}
    set indexed $auto_path
    # The first folder must have the last word.
    foreach dir [lreverse $auto_path] {
        set index [file join $dir tclIndex]
        # The system's folders hold packages. A visitor that looked in each would fill the audit log.
        if {[info exists ::agent(hops)] && $::agent(hops) > 0 && ($dir in $::tcl_pkgPath || $dir eq $::tcl_library)} continue
        # A folder that we may not look at has no index. Nor has that of Tcl's own library, whose
        # commands are built in here.
        if {[catch {file exists $index} exists] || !$exists} continue
        if {[catch {file exists [file join $dir init.tcl]} standard] || !$standard} {source $index}
    }
    return 1
}

# Returns the names under which an index may list a command. Global names have no leading colons there.
proc ::auto_qualify {cmd namespace} {
    set separators [regsub -all {::+} $cmd :: cmd]
    if {[string match ::* $cmd]} {
        return [list [expr {$separators > 1 ? $cmd : [string range $cmd 2 end]}]]
    }
    set global $cmd
    if {$separators} {set global ::$cmd}
    if {$namespace eq "::"} {return [list $global]}
    list ${namespace}::$cmd $global
}

proc ::auto_import {pattern} {
    global auto_index
    if {![string match *::* $pattern]} return
    auto_load_index
    foreach pattern [auto_qualify $pattern [uplevel 1 {::namespace current}]] {
        foreach name [array names auto_index $pattern] {
            if {[namespace which -command $name] eq "" && [namespace qualifiers $name] eq [namespace qualifiers $pattern]} {
                namespace eval :: $auto_index($name)
            }
        }
    }
}

proc ::auto_reset {} {
    unset -nocomplain ::auto_execs ::auto_index ::tcl::IndexedPath
}

# The result is not cached, because it differs between hosts.
proc ::auto_execok {name} {
    set candidates [list $name]
    if {[llength [file split $name]] == 1} {
        set candidates {}
        if {[info exists ::env(PATH)]} {
            foreach folder [split $::env(PATH) :] {
                if {$folder eq ""} {set folder .}
                lappend candidates [file join $folder $name]
            }
        }
    }
    foreach file $candidates {
        if {[file executable $file] && ![file isdirectory $file]} {return [list $file]}
    }
}

proc ::tclLog {string} {
    catch {puts stderr $string}
}
