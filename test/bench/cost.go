package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// apiCost is what the API server has done so far.
type apiCost struct {
	requests, bytes, cpuSeconds float64
}

var (
	operatorsResources = `\{.*resource="(?:mcpbackends|configmaps|events)".*\} (\S+)$`
	apiRequests        = regexp.MustCompile(`(?m)^apiserver_request_total` + operatorsResources)
	apiBytes           = regexp.MustCompile(`(?m)^apiserver_request_body_size_bytes_sum` + operatorsResources)
	apiCPU             = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)$`)
)

// sumOf adds up the samples that a pattern finds in metrics.
func sumOf(pattern *regexp.Regexp, metrics string) (total float64) {
	for _, match := range pattern.FindAllStringSubmatch(metrics, -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		total += value
	}
	return total
}

func (f *fleet) apiCost() (apiCost, error) {
	metrics, err := f.Kubectl("get", "--raw", "/metrics")
	return apiCost{sumOf(apiRequests, metrics), sumOf(apiBytes, metrics), sumOf(apiCPU, metrics)}, err
}

// timeAndCost is timeUntilReady, and also says what the API server did for each healthy backend meanwhile.
func (f *fleet) timeAndCost(work func() error) (time.Duration, string, error) {
	before, beforeErr := f.apiCost()
	took, err := f.timeUntilReady(work)
	after, afterErr := f.apiCost()
	backends := float64(len(f.healthy))
	cost := fmt.Sprintf("%.2f requests, %.0f KiB sent, %.1f ms of the API server's CPU",
		(after.requests-before.requests)/backends, (after.bytes-before.bytes)/backends/1024,
		(after.cpuSeconds-before.cpuSeconds)*1000/backends)
	return took, cost, errors.Join(beforeErr, err, afterErr)
}
