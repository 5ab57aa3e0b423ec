package sandbox

// A Home is a private home folder. The process may read and write it, but cannot start a program in it,
// and cannot create start-up files such as .bashrc.
type Home struct {
	// Dir is the real path of the folder on the host. No grant of any process may reach it.
	Dir string
	// Temporary gives the process an empty home that is discarded when it ends, instead of Dir.
	Temporary bool
}

func (h Home) exists() bool { return h != Home{} }

// Interpreters, shells and common tools automatically load code, or settings that name code, from these
// places in a home. Code that a process put there would run at its next start, and the lock would not pin
// it.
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
