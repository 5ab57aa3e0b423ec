package sandbox

// A Home is a home folder of the process's own. It may be read and written, but
// no program in it may be started, and it can hold none of the start-up files.
type Home struct {
	// Dir is the real path of the folder on the host. No grant of any process may reach it.
	Dir string
	// Temporary gives the process an empty home that ends with it, in the place of Dir.
	Temporary bool
}

func (h Home) exists() bool { return h != Home{} }

// These are the places in a home from which an interpreter, a shell or a common
// tool loads code, or settings that name code, without being asked. Code that a
// process put there would run at its next start, and no lock would pin it.
var (
	startupFolders = []string{
		".local/lib", ".local/lib64", ".local/bin", "bin", "Library/Python", ".config/pip", ".pip",
		".node_modules", ".node_libraries", "node_modules", ".gem", ".local/share/gem", ".config/git",
	}
	startupFiles = []string{
		".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".zshenv", ".zprofile", ".zshrc", ".zlogin",
		".gitconfig", ".ssh/config", ".npmrc", ".curlrc", ".wgetrc", ".psqlrc", ".sqliterc", ".Rprofile", ".Renviron",
	}
)
