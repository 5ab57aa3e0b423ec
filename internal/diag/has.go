package diag

// Has reports whether an error's first diagnostic has this code. It is false for nil.
func Has(err error, code Code) bool { return err != nil && From(err, "").Code == code }
