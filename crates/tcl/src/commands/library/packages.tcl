# Package lookup: through the pkgIndex.tcl files on auto_path, and as modules.

proc ::tclPkgUnknown {name args} {
    global auto_path
    if {![info exists auto_path]} return
    set searched {}
    set read {}
    # An index may add to auto_path. Earlier folders are searched later, so that theirs win.
    while 1 {
        set folders [lmap folder $auto_path {
            if {[dict exists $searched $folder]} continue
            set folder
        }]
        if {![llength $folders]} break
        set folder [lindex $folders end]
        dict set searched $folder {}
        try {
            set indexes [glob -nocomplain -directory $folder */pkgIndex.tcl pkgIndex.tcl]
        } trap {AGENT DENIED} denial {
            continue
        } trap POSIX {} {
            continue
        }
        foreach index $indexes {
            if {[dict exists $read $index]} continue
            dict set read $index {}
            ::tcl::ReadPackageIndex $index
        }
    }
    if {[info exists denial] && [package versions $name] eq "" && [package provide $name] eq ""} {
        return -code error -errorcode {AGENT DENIED} "can't find package $name: it did not travel with\
            the agent, and looking for it here needs a grant to read its folder: $denial"
    }
}

# An index script expects its directory in dir, and may set any other local variable.
proc ::tcl::ReadPackageIndex {index} {
    try {
        apply {{dir file} {global auto_path env; source $file}} [file dirname $index] $index
    } trap {POSIX EACCES} {} {
    } on error message {
        tclLog "error reading package index file $index: $message"
    }
}

# Called by the indexes that pkg_mkIndex -lazy writes.
proc ::tclPkgSetup {dir pkg version files} {
    package provide $pkg $version
    foreach entry $files {
        lassign $entry file loader commands
        foreach command $commands {
            set ::auto_index($command) [list $loader [file join $dir $file]]
        }
    }
}

# Returns the module directories, which are computed on first use.
proc ::tcl::tm::Paths {} {
    variable paths
    if {![info exists paths]} {
        set paths {}
        foreach root [lreverse [SystemRoots]] {
            # Debian keeps modules in the root itself.
            foreach leaf {{} 8.6 8.5 8.4 8.3 8.2 8.1 8.0 site-tcl} {
                set paths [linsert $paths 0 [file join $root $leaf]]
            }
        }
        foreach minor {6 5 4 3 2 1 0} {
            foreach name [::list TCL8.${minor}_TM_PATH TCL8_${minor}_TM_PATH] {
                if {[info exists ::env($name)]} {path add {*}[split $::env($name) :]}
            }
        }
    }
    return $paths
}

proc ::tcl::tm::path {subcommand args} {
    variable paths
    set updated [Paths]
    switch [::tcl::prefix match -message subcommand {add list remove} $subcommand] {
        list {return $updated}
        add {
            foreach new $args {
                if {$new in $updated} continue
                foreach old $updated {
                    if {[string first $new/ $old] == 0} {
                        return -code error "$new is ancestor of existing module path $old."
                    }
                    if {[string first $old/ $new] == 0} {
                        return -code error "$new is subdirectory of existing module path $old."
                    }
                }
                set updated [linsert $updated 0 $new]
            }
        }
        remove {
            foreach old $args {set updated [lsearch -all -inline -exact -not $updated $old]}
        }
    }
    set paths $updated
    return
}

proc ::tcl::tm::roots {paths} {
    foreach root $paths {
        foreach leaf {8.6 8.5 8.4 8.3 8.2 8.1 8.0 site-tcl} {path add [file join $root tcl8 $leaf]}
    }
}

# Every module in the requested one's directory is registered too. Otherwise an older version, found
# meanwhile through an index, would satisfy a later require before this handler is called.
proc ::tcl::tm::UnknownHandler {original name args} {
    regexp {^(.*::)?} $name -> qualifier
    set satisfied 0
    foreach root [Paths] {
        set folder [file join $root [string map {:: /} $qualifier]]
        if {[catch {glob -nocomplain -directory $folder *.tm} files]} continue
        foreach file $files {
            if {![regexp {^([^-]+)-(.+)\.tm$} [file tail $file] -> tail version]} continue
            if {[catch {package vcompare $version 0}]} continue
            set module $qualifier$tail
            if {[package ifneeded $module $version] eq ""} {
                package ifneeded $module $version \
                    "[list package provide $module $version];[list source -encoding utf-8 $file]"
            }
            if {$module eq $name && (![llength $args] || [package vsatisfies $version {*}$args])} {
                set satisfied 1
            }
        }
    }
    if {!$satisfied && [llength $original]} {
        tailcall {*}$original $name {*}$args
    }
}
