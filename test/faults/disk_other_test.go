//go:build unix && !linux

package faults

var diskFaults []fault
