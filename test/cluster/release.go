package cluster

import (
	"context"
	"os"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Chart is the chart's path in the repository.
const Chart = "charts/mcpadmit"

// AllowLoopback lets the manager reach local backends.
const AllowLoopback = "--set=allowCIDRs={127.0.0.1/32}"

// Release is an installed manager Deployment.
type Release struct {
	cluster *Cluster
	// Args are those of the container.
	Args []string
	// Token is that of its ServiceAccount.
	Token     string
	Namespace string
}

// Install installs or upgrades a chart with Helm, and waits for the CRDs. The release's name must contain "mcpadmit".
func (c *Cluster) Install(chart, name, namespace string, flags ...string) (*Release, error) {
	if _, err := c.Helm(append([]string{
		"upgrade", "--install", name, chart, "--namespace", namespace, "--create-namespace",
	}, flags...)...); err != nil {
		return nil, err
	}
	return c.Release(name, namespace)
}

// Release finds a manager Deployment, however it was installed.
func (c *Cluster) Release(name, namespace string) (*Release, error) {
	if _, err := c.Kubectl("wait", "--for=condition=Established", "crd", "--all"); err != nil {
		return nil, err
	}
	deployment := &appsv1.Deployment{}
	if err := c.Client.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: name},
		deployment); err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	token, err := c.Token(namespace, pod.ServiceAccountName)
	return &Release{cluster: c, Args: pod.Containers[0].Args, Token: token, Namespace: namespace}, err
}

// Token returns a token of a ServiceAccount.
func (c *Cluster) Token(namespace, serviceAccount string) (string, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))},
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: serviceAccount}}
	err := c.Client.SubResource("token").Create(context.Background(), account, request)
	return request.Status.Token, err
}

// StartManager runs a manager as the release's pod would, but on loopback. Later arguments override the pod's.
func (r *Release) StartManager(program string, args ...string) (*Process, error) {
	return r.StartManagerVia(&clientcmdapi.Cluster{
		Server: r.cluster.Config.Host, CertificateAuthorityData: r.cluster.Config.CAData,
	}, program, args...)
}

// StartManagerVia is StartManager with another way to the API server.
func (r *Release) StartManagerVia(server *clientcmdapi.Cluster, program string, args ...string) (*Process, error) {
	kubeconfig, err := os.CreateTemp(r.cluster.Dir, "manager-*.kubeconfig")
	if err != nil {
		return nil, err
	}
	defer kubeconfig.Close()
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"manager": {Token: r.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "manager"}},
		CurrentContext: "local",
	}, kubeconfig.Name()); err != nil {
		return nil, err
	}
	local := []string{
		"--health-probe-bind-address=0", "--metrics-bind-address=0", "--leader-election-namespace=" + r.Namespace,
	}
	return StartProcess(program, []string{"KUBECONFIG=" + kubeconfig.Name()}, slices.Concat(r.Args, local, args)...)
}
