"""Three memory-bound float32 blocks from object detection, image preparation and language model training."""

import torch
import torch.nn.functional as F


def detection_decode():
    """The raw output of a YOLO head becomes corner boxes, thresholded scores and class labels."""
    torch.manual_seed(0)

    def decode(raw, anchors):
        batch, _, height, width = raw.shape
        p = raw.view(batch, 3, -1, height, width).permute(0, 1, 3, 4, 2).contiguous().sigmoid()
        ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        centre = (p[..., :2] * 2.0 - 0.5 + torch.stack((xs, ys), dim=-1)) * 16.0
        size = (p[..., 2:4] * 2.0) ** 2 * anchors.view(1, 3, 1, 1, 2)
        boxes = torch.cat((centre - size / 2, centre + size / 2), dim=-1).clamp(0.0, 640.0)
        scores, labels = (p[..., 5:] * p[..., 4:5]).max(dim=-1)
        scores = torch.where(scores > 0.25, scores, 0.0)
        return boxes.flatten(1, 3), scores.flatten(1), labels.flatten(1)

    anchors = torch.tensor([[30.0, 61.0], [62.0, 45.0], [59.0, 119.0]])
    return decode, (torch.randn(4, 255, 40, 40) - 1.0, anchors)


def colour_jitter():
    """Channels-last images get new brightness, contrast and saturation, and are mirrored and normalised."""
    torch.manual_seed(0)

    def grey(x):
        red, green, blue = x.unbind(dim=1)
        return (0.299 * red + 0.587 * green + 0.114 * blue).unsqueeze(1)

    def jitter(images, factors, mean, std):
        brightness, contrast, saturation = factors[:, :, None, None, None].unbind(dim=1)
        x = images.permute(0, 3, 1, 2).contiguous() / 255.0
        x = (x * brightness).clamp(0.0, 1.0)
        x = (contrast * x + (1.0 - contrast) * grey(x).mean(dim=(2, 3), keepdim=True)).clamp(0.0, 1.0)
        x = (saturation * x + (1.0 - saturation) * grey(x)).clamp(0.0, 1.0)
        return ((x.flip(-1) - mean[:, None, None]) / std[:, None, None],)

    images = torch.randint(256, (8, 224, 224, 3)).float()
    factors = torch.empty(8, 3).uniform_(0.6, 1.4)
    return jitter, (images, factors, torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225]))


def distillation_loss():
    """Student and teacher logits give a masked mix of cross entropy and softened KL divergence."""
    torch.manual_seed(0)

    def loss(student, teacher, labels, mask):
        temperature = 2.0
        log_q = F.log_softmax(student / temperature, dim=-1)
        log_p = F.log_softmax(teacher / temperature, dim=-1)
        soft = (log_p.exp() * (log_p - log_q)).sum(dim=-1) * temperature**2
        hard = student.logsumexp(dim=-1) - student.gather(-1, labels.unsqueeze(-1)).squeeze(-1)
        per_token = (0.7 * soft + 0.3 * hard) * mask
        return per_token.sum() / mask.sum().clamp(min=1.0), per_token

    teacher = 3.0 * torch.randn(4, 24, 8000)
    student = teacher + torch.randn_like(teacher)
    mask = (torch.arange(24) < torch.tensor([[24], [21], [17], [13]])).float()
    return loss, (student, teacher, torch.randint(8000, (4, 24)), mask)


BLOCKS = ("detection_decode", "colour_jitter", "distillation_loss")
