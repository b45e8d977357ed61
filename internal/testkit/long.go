//go:build long

package testkit

const runsLong = true
