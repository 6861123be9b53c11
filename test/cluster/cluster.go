// Package cluster runs a local etcd and kube-apiserver, installs the chart, and runs the manager
// under the chart's ServiceAccount. There is no kubelet, so the manager is a local process.
package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// Cluster is a running control plane.
type Cluster struct {
	Environment *envtest.Environment
	// Config, Client and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// Root is the repository, and Dir a scratch folder that Stop removes.
	Root, Dir string

	kubectl, helm string
}

// Start starts a control plane, which hack/control-plane.sh finds or installs. Feature gates are written as NAME=BOOL.
func Start(featureGates ...string) (_ *Cluster, err error) {
	log.SetLogger(logr.Discard())
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the repository: %w", err)
	}
	c := &Cluster{Root: strings.TrimSpace(string(module))}
	locate := exec.Command(filepath.Join(c.Root, "hack", "control-plane.sh"))
	locate.Stderr = os.Stderr
	located, err := locate.Output()
	if err != nil {
		return nil, fmt.Errorf("getting a control plane: %w", err)
	}
	assets, helm, _ := strings.Cut(strings.TrimSpace(string(located)), "\n")
	c.kubectl, c.helm = filepath.Join(assets, "kubectl"), helm

	if c.Dir, err = os.MkdirTemp("", "mcpadmit-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = c.Stop()
		}
	}()
	c.Environment = &envtest.Environment{
		BinaryAssetsDirectory: assets, UseExistingCluster: new(false), ControlPlaneStartTimeout: time.Minute,
		ControlPlaneStopTimeout: time.Minute,
	}
	// With a folder of its own, the API server keeps its keys when a test restarts it.
	c.Environment.ControlPlane.GetAPIServer().CertDir = c.Dir
	// The second stops the API server from waiting a minute for open watches when it is stopped.
	c.Environment.ControlPlane.GetAPIServer().Configure().
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("shutdown-watch-termination-grace-period", "1s")
	for _, gate := range featureGates {
		c.Environment.ControlPlane.GetAPIServer().Configure().Append("feature-gates", gate)
	}
	if err := c.reservePorts(); err != nil {
		return nil, err
	}
	if c.Config, err = c.Environment.Start(); err != nil {
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	c.Kubeconfig = filepath.Join(c.Dir, "admin.kubeconfig")
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
		os.WriteFile(c.Kubeconfig, c.Environment.KubeConfig, 0o600)); err != nil {
		return nil, err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	return c, err
}

// reservePorts replaces envtest's choice of ports, which a parallel test could take before they are used.
func (c *Cluster) reservePorts() error {
	api, apiErr := mcptest.ReservedAddress()
	clients, clientsErr := mcptest.ReservedAddress()
	peers, peersErr := mcptest.ReservedAddress()
	server := c.Environment.ControlPlane.GetAPIServer()
	server.Address, server.Port, _ = strings.Cut(api, ":")
	etcd := &envtest.Etcd{URL: &url.URL{Scheme: "http", Host: clients}}
	etcd.Configure().Set("listen-peer-urls", "http://"+peers)
	c.Environment.ControlPlane.Etcd = etcd
	return errors.Join(apiErr, clientsErr, peersErr)
}

// Stop ends the control plane, and removes its files.
func (c *Cluster) Stop() error {
	return errors.Join(c.Environment.Stop(), os.RemoveAll(c.Dir))
}

// KubectlPath returns the kubectl that matches the API server.
func (c *Cluster) KubectlPath() string { return c.kubectl }

// Run runs a program in the repository as the administrator, with the built programs on its PATH.
// It returns the standard output and error together, which the error holds too.
func (c *Cluster) Run(stdin, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	var output bytes.Buffer
	command.Dir, command.Stdin, command.Stdout, command.Stderr = c.Root, strings.NewReader(stdin), &output, &output
	separator := string(os.PathListSeparator)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"),
		"PATH="+c.Dir+separator+filepath.Dir(c.kubectl)+separator+os.Getenv("PATH"))
	if err := command.Run(); err != nil {
		return output.String(),
			fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, &output)
	}
	return output.String(), nil
}

// Kubectl runs kubectl.
func (c *Cluster) Kubectl(args ...string) (string, error) { return c.Run("", c.kubectl, args...) }

// Apply runs kubectl apply on a manifest.
func (c *Cluster) Apply(manifest string, args ...string) (string, error) {
	return c.Run(manifest, c.kubectl, append([]string{"apply", "-f", "-"}, args...)...)
}

// Helm runs helm.
func (c *Cluster) Helm(args ...string) (string, error) { return c.Run("", c.helm, args...) }

// Build builds a package of the repository into the scratch folder, and returns the program's path.
func (c *Cluster) Build(name, pkg string, flags ...string) (string, error) {
	program := filepath.Join(c.Dir, name)
	build := []string{"build", "-tags", "grpcnotrace", "-o", program} // as in a release
	_, err := c.Run("", "go", append(append(build, flags...), pkg)...)
	return program, err
}

// Await polls until condition returns nil, and otherwise returns its last error.
func Await(limit time.Duration, condition func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 150*time.Millisecond) {
		if err := condition(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
