# Message catalogues: translated strings, stored per namespace.

namespace eval ::msgcat {
    namespace export mc mcexists mcflmset mcflset mcforgetpackage mcload mcloadedlocales mclocale \
        mcmax mcmset mcpackageconfig mcpackagelocale mcpreferences mcset mcunknown

    # Keyed by namespace, locale and source string.
    variable messages {}
    # The locales to try, in order of preference. The last is always the empty locale.
    variable preferences {{}}
    variable loaded {{}}
    # Keyed by namespace: its options, and its locale preferences if it overrides the global ones.
    variable settings {}
    # The locale of the file that is being read.
    variable fileLocale

    proc Chain {locale} {
        set chain {}
        for {set parts [split [string tolower $locale] _]} {[llength $parts]} {set parts [lrange $parts 0 end-1]} {
            if {[lindex $parts end] ne ""} {lappend chain [join $parts _]}
        }
        lappend chain {}
    }

    proc Setting {ns option {default {}}} {
        variable settings
        if {[dict exists $settings $ns $option]} {dict get $settings $ns $option} else {set default}
    }

    proc Preferences {ns} {
        variable preferences
        Setting $ns locales $preferences
    }

    # Returns the translation as a one-element list, or an empty list.
    proc Find {ns locales src inherit} {
        variable messages
        for {} {$ns ne ""} {set ns [namespace parent $ns]} {
            foreach locale $locales {
                if {[dict exists $messages $ns $locale $src]} {return [list [dict get $messages $ns $locale $src]]}
            }
            if {!$inherit} break
        }
    }

    proc Notify {ns option args} {
        set command [Setting $ns $option]
        if {$command ne "" && [catch {uplevel #0 [list {*}$command {*}$args]} message options] == 1} {
            after 0 [list {*}[interp bgerror {}] $message $options]
        }
    }

    # Loads a namespace's message files for the given locales, and returns the file count.
    proc Load {ns locales} {
        variable fileLocale
        Notify $ns loadcmd {*}$locales
        set count 0
        foreach locale $locales {
            set folder [Setting $ns mcfolder]
            set file [file join $folder [expr {$locale eq "" ? "ROOT" : $locale}].msg]
            if {$folder eq "" || [catch {file exists $file} exists] || !$exists} continue
            set fileLocale $locale
            try {namespace eval $ns [list source -encoding utf-8 $file]} finally {unset -nocomplain fileLocale}
            incr count
        }
        return $count
    }

    proc mc {src args} {
        set ns [uplevel 1 {::namespace current}]
        set locales [Preferences $ns]
        foreach text [Find $ns $locales $src 1] {
            if {[llength $args]} {return [format $text {*}$args]}
            return $text
        }
        set handler [Setting $ns unknowncmd ::msgcat::mcunknown]
        if {$handler eq ""} {set handler ::msgcat::Untranslated}
        uplevel 1 [list {*}$handler [lindex $locales 0] $src {*}$args]
    }

    proc mcunknown {locale src args} {Untranslated $locale $src {*}$args}

    proc Untranslated {locale src args} {
        if {[llength $args]} {return [format $src {*}$args]}
        return $src
    }

    proc mcexists {args} {
        set ns [uplevel 1 {::namespace current}]
        set locales [Preferences $ns]
        if {![llength $args]} {
            return -code error {wrong # args: should be "mcexists ?-exactnamespace? ?-exactlocale? src"}
        }
        set options [lrange $args 0 end-1]
        foreach option $options {
            if {$option ni {-exactnamespace -exactlocale}} {return -code error "unknown option \"$option\""}
        }
        if {"-exactlocale" in $options} {set locales [lrange $locales 0 0]}
        llength [Find $ns $locales [lindex $args end] [expr {"-exactnamespace" ni $options}]]
    }

    proc mcmax {args} {
        set longest 0
        foreach src $args {
            set longest [expr {max($longest, [string length [uplevel 1 [list ::msgcat::mc $src]]])}]
        }
        return $longest
    }

    proc mcset {locale src args} {
        set text [lindex [list $src {*}$args] end]
        uplevel 1 [list ::msgcat::mcmset $locale [list $src $text]]
        return $text
    }

    proc mcmset {locale pairs} {
        variable messages
        set ns [uplevel 1 {::namespace current}]
        foreach {src text} $pairs {
            if {$text eq ""} {set text $src}
            dict set messages $ns [string tolower $locale] $src $text
        }
        expr {[llength $pairs] / 2}
    }

    proc FileLocale {} {
        variable fileLocale
        if {![info exists fileLocale]} {
            return -level 2 -code error "must only be used inside a message catalog loaded with ::msgcat::mcload"
        }
        return $fileLocale
    }

    proc mcflset {src args} {uplevel 1 [list ::msgcat::mcset [FileLocale] $src {*}$args]}

    proc mcflmset {pairs} {uplevel 1 [list ::msgcat::mcmset [FileLocale] $pairs]}

    proc mcload {langdir} {uplevel 1 [list ::msgcat::mcpackageconfig set mcfolder $langdir]}

    proc mcpreferences {} {
        variable preferences
        return $preferences
    }

    proc mclocale {args} {
        variable preferences
        variable loaded
        variable settings
        if {[llength $args] > 1} {return -code error {wrong # args: should be "mclocale ?newLocale?"}}
        foreach locale $args {
            if {$locale ne [file tail $locale]} {
                return -code error "invalid newLocale value \"$locale\": could be path to unsafe code."
            }
            if {[Chain $locale] eq $preferences} break
            set preferences [Chain $locale]
            set new [lmap locale $preferences {if {$locale in $loaded} continue; set locale}]
            lappend loaded {*}$new
            foreach ns [dict keys $settings] {
                if {[dict exists $settings $ns locales] || ![namespace exists $ns]} continue
                if {[llength $new]} {Load $ns $new}
                Notify $ns changecmd {*}$preferences
            }
        }
        lindex $preferences 0
    }

    proc mcloadedlocales {subcommand} {
        variable loaded
        variable preferences
        variable settings
        variable messages
        if {$subcommand ni {get loaded clear}} {
            return -code error "unknown subcommand \"$subcommand\": must be clear, or loaded"
        }
        if {$subcommand eq "clear"} {
            set loaded $preferences
            dict for {ns locales} $messages {
                if {[dict exists $settings $ns locales]} continue
                dict set messages $ns [dict filter $locales key {*}$preferences]
            }
        }
        return $loaded
    }

    proc mcforgetpackage {} {
        variable messages
        variable settings
        set ns [uplevel 1 {::namespace current}]
        dict unset messages $ns
        dict unset settings $ns
        return
    }

    proc mcpackageconfig {subcommand option {value {}}} {
        variable settings
        variable loaded
        set ns [uplevel 1 {::namespace current}]
        if {$option ni {mcfolder loadcmd changecmd unknowncmd}} {
            return -code error "bad option \"$option\": must be mcfolder, loadcmd, changecmd, or unknowncmd"
        }
        set isSet [dict exists $settings $ns $option]
        switch -- $subcommand {
            isset {return $isSet}
            get {
                if {!$isSet} {return -code error "package option \"$option\" not set"}
                return [Setting $ns $option]
            }
            unset {if {$isSet} {dict unset settings $ns $option}}
            set {
                if {$isSet && [Setting $ns $option] eq $value} {return 0}
                dict set settings $ns $option $value
                if {$option ni {mcfolder loadcmd}} {return 0}
                return [Load $ns [Setting $ns loaded $loaded]]
            }
            default {return -code error "unknown subcommand \"$subcommand\": must be get, isset, set, or unset"}
        }
        return
    }

    proc mcpackagelocale {subcommand args} {
        variable settings
        variable loaded
        variable messages
        set ns [uplevel 1 {::namespace current}]
        set isSet [dict exists $settings $ns locales]
        switch -- $subcommand {
            isset {return $isSet}
            get {lindex [Preferences $ns] 0}
            preferences {Preferences $ns}
            loaded {Setting $ns loaded $loaded}
            present {expr {[string tolower [lindex $args 0]] in [Setting $ns loaded $loaded]}}
            set {
                set locales [Chain [lindex [list [lindex [Preferences $ns] 0] {*}$args] end]]
                dict set settings $ns locales $locales
                set old [Setting $ns loaded $loaded]
                set new [lmap locale $locales {if {$locale in $old} continue; set locale}]
                dict set settings $ns loaded [concat $old $new]
                Load $ns $new
                lindex $locales 0
            }
            unset {
                if {$isSet} {
                    dict unset settings $ns locales
                    dict unset settings $ns loaded
                    Load $ns $loaded
                }
                return
            }
            clear {
                if {!$isSet} {return -code error "clear only when package locale set"}
                dict set settings $ns loaded [Preferences $ns]
                if {[dict exists $messages $ns]} {
                    dict set messages $ns [dict filter [dict get $messages $ns] key {*}[Preferences $ns]]
                }
                return
            }
            default {
                return -code error "unknown subcommand \"$subcommand\": must be clear, get, isset, loaded, present, set, or unset"
            }
        }
    }

    # The environment gives language_country.codeset@modifier.
    apply {{} {
        foreach name {LC_ALL LC_MESSAGES LANG} {
            if {[info exists ::env($name)] && [regexp {^([^./@]+)[^/@]*(@[^/]*)?$} $::env($name) -> base modifier]} {
                return [mclocale $base[string map {@ _} $modifier]]
            }
        }
        mclocale C
    } ::msgcat}
}

package provide msgcat 1.6.1
