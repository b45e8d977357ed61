package conf

import "fmt"

// Reload reads the same flags and variables again, and with them the files as they now are.
func (c *Config) Reload() (*Config, error) { return Load(c.args, c.environ) }

// ReadACL returns the text of the ACLFile as it now is. Load leaves it
// unread, so that a bad edit does not also fail a health check.
func (c *Config) ReadACL() (string, error) {
	text, err := readText(c.ACLFile, largestACLFile)
	if err != nil {
		return "", fmt.Errorf("aclfile: %w", err)
	}
	return text, nil
}
